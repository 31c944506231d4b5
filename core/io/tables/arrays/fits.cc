#include "core/io/tables/arrays/fits.h"

#include <fitsio.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/io/tables/cell_rules.h"
#include "core/io/tables/column_builder.h"

namespace steelyard {
namespace {

// CFITSIO's calls do nothing once `status` is set, so it is checked after each group of them.
absl::Status FitsStatus(int status) {
  if (status == 0) return absl::OkStatus();
  std::array<char, FLEN_STATUS> text{};
  fits_get_errstatus(status, text.data());
  fits_clear_errmsg();
  return BadInput("the FITS file is damaged: ", text.data());
}

struct FitsCloser {
  void operator()(fitsfile* file) const {
    int status = 0;
    fits_close_file(file, &status);
  }
};

struct FitsField {
  int number = 0;
  int type = 0;
  // Values in a cell, and the characters of each if they are text.
  size_t repeat = 0;
  size_t width = 0;
  // Its first column in the table.
  size_t column = 0;
};

// The FITS standard fixes these sizes, in bytes.
constexpr size_t kFitsBlock = 2880;
constexpr size_t kFitsCard = 80;

// CFITSIO goes on with undefined sizes if one of these cards is malformed.
absl::Status CheckSizeCards(std::string_view header) {
  if (!std::ranges::all_of(header.substr(0, kFitsCard), absl::ascii_isprint)) {
    return BadInput("the FITS table has no valid XTENSION");
  }
  for (const std::string_view key : {"BITPIX  = ", "NAXIS   = ", "NAXIS1  = ", "NAXIS2  = ",
                                     "PCOUNT  = ", "GCOUNT  = ", "TFIELDS = "}) {
    header.remove_prefix(kFitsCard);
    const std::string_view card = header.substr(0, kFitsCard);
    const std::string_view value = card.substr(key.size(), card.find('/', key.size()) - key.size());
    const int64_t most = key == "TFIELDS = " ? 999 : int64_t{1} << 40;
    int64_t number = 0;
    if (!card.starts_with(key) || !std::ranges::all_of(card, absl::ascii_isprint) ||
        !absl::SimpleAtoi(ToAbsl(value), &number) || number < 0 || number > most) {
      return BadInput("the FITS table has no valid ", key.substr(0, key.find(' ')));
    }
  }
  return absl::OkStatus();
}

struct Extension {
  // The file from its header on.
  std::string_view bytes;
  std::string name = {};
  // A compressed image is stored as a binary table, but does not count as one.
  bool is_table = false;
  bool has_masks = false;
};

// Finds the extensions by their headers, each of which starts a block.
std::vector<Extension> ListExtensions(std::string_view bytes) {
  std::vector<Extension> extensions;
  while (bytes.size() >= kFitsBlock) {
    size_t end = 0;
    if (bytes.starts_with("XTENSION= '")) {
      Extension& extension = extensions.emplace_back(Extension{.bytes = bytes});
      extension.is_table = bytes.starts_with("XTENSION= 'BINTABLE' ");
      for (; end < bytes.size() && bytes.substr(end, 8) != "END     "; end += kFitsCard) {
        const std::string_view card = bytes.substr(end, kFitsCard);
        if (card.starts_with("ZIMAGE  =")) extension.is_table = false;
        if (card.find(kAstropyMaskKey) != std::string_view::npos) extension.has_masks = true;
        if (!card.starts_with("EXTNAME =")) continue;
        const std::string_view name = card.substr(card.find('\'') + 1);
        extension.name = name.substr(0, name.find('\''));
        absl::StripTrailingAsciiWhitespace(&extension.name);
      }
    }
    bytes.remove_prefix(std::min(RoundUp(end + 1, kFitsBlock), bytes.size()));
  }
  return extensions;
}

// CFITSIO is shown the file from this table on. That keeps its decoders of images, compressed ones
// among them, away from what clients send.
absl::StatusOr<Extension> FindFitsTable(std::string_view bytes, const std::string& hdu) {
  constexpr size_t kMostListed = 20;
  const std::vector<Extension> extensions = ListExtensions(bytes);
  std::vector<std::string> tables;
  std::vector<const Extension*> chosen;
  for (size_t i = 0; i < extensions.size(); ++i) {
    const Extension& extension = extensions[i];
    if (!extension.is_table) continue;
    if (tables.size() < kMostListed) {
      tables.push_back(extension.name.empty() ? Cat(i + 1)
                                              : Cat(i + 1, " ", Quoted(extension.name)));
    }
    if (hdu.empty() || hdu == Cat(i + 1)) return extension;
    if (absl::EqualsIgnoreCase(hdu, extension.name)) chosen.push_back(&extension);
  }
  if (chosen.size() == 1) return *chosen.front();
  if (tables.empty()) return BadInput("the FITS file holds no binary table, or is cut short");
  return BadInput("`hdu` ", Quoted(hdu),
                  chosen.empty() ? " is no binary table" : " names several tables",
                  "; this file's are ", absl::StrJoin(tables, ", "));
}

absl::StatusOr<size_t> CountFitsRows(fitsfile* file, size_t file_bytes) {
  int status = 0;
  LONGLONG rows = 0;
  LONGLONG row_bytes = 0;
  LONGLONG data_start = 0;
  fits_get_num_rowsll(file, &rows, &status);
  fits_read_key(file, TLONGLONG, "NAXIS1", &row_bytes, nullptr, &status);
  fits_get_hduaddrll(file, nullptr, &data_start, nullptr, &status);
  RETURN_IF_ERROR(FitsStatus(status));
  if (rows < 0 || row_bytes <= 0) return BadInput("the FITS table has no columns");
  if (rows > (static_cast<LONGLONG>(file_bytes) - data_start) / row_bytes) {
    return BadInput("the FITS file is cut short: it cannot hold its ", rows, " rows");
  }
  return rows;
}

std::string FitsColumnName(fitsfile* file, int number) {
  std::array<char, FLEN_VALUE> name{};
  int status = 0;
  fits_read_key(file, TSTRING, Cat("TTYPE", number).c_str(), name.data(), nullptr, &status);
  fits_clear_errmsg();
  return name.data();
}

// Gives `table` its named, empty columns.
absl::StatusOr<std::vector<FitsField>> ListFitsFields(fitsfile* file, const Reading& reading,
                                                      Table& table) {
  const TableLimits& limits = reading.limits;
  std::vector<FitsField> fields;
  int status = 0;
  int count = 0;
  fits_get_num_cols(file, &count, &status);
  for (int number = 1; number <= count; ++number) {
    int type = 0;
    LONGLONG repeat = 0;
    LONGLONG width = 0;
    fits_get_coltypell(file, number, &type, &repeat, &width, &status);
    if (type < 0 || type == TBIT || type == TCOMPLEX || type == TDBLCOMPLEX || repeat <= 0)
      continue;
    if (repeat > file->Fptr->rowlength) return BadInput("a FITS column is wider than its row");
    // TDIM, or a form such as 20A5, cuts a field of text into several.
    const bool cut = reading.edition != Edition::kFirst && width > 0 && width <= repeat;
    if (!cut) width = repeat;
    const size_t columns = type == TSTRING ? repeat / width : repeat;
    if (columns > limits.columns - table.columns.size()) {
      return OverLimit("the FITS table has more than ", limits.columns, " columns");
    }
    fields.push_back({number, type, columns, static_cast<size_t>(width), table.columns.size()});
    const std::string name = FitsColumnName(file, number);
    for (size_t i = 1; i <= columns; ++i) {
      table.columns.push_back({.name = columns == 1 ? name : Cat(name, "_", i)});
    }
  }
  RETURN_IF_ERROR(FitsStatus(status));
  if (fields.empty()) return BadInput("the FITS table has no column of numbers or text");
  return fields;
}

void ReadFitsNumbers(fitsfile* file, const FitsField& field, size_t first_row, size_t rows,
                     Table& table, int& status) {
  std::vector<double> values(rows * field.repeat);
  int any_null = 0;
  if (field.type == TLOGICAL) {
    constexpr char kUndefined = 2;
    std::vector<char> flags(values.size());
    fits_read_col_log(file, field.number, first_row + 1, 1, flags.size(), kUndefined, flags.data(),
                      &any_null, &status);
    std::ranges::transform(flags, values.begin(),
                           [](char f) { return f == 0 || f == 1 ? f : kNaN; });
  } else {
    // 0 turns the search for nulls off. Among floats it would take infinities for nulls too.
    const double null = field.type == TFLOAT || field.type == TDOUBLE ? 0 : kNaN;
    fits_read_col_dbl(file, field.number, first_row + 1, 1, values.size(), null, values.data(),
                      &any_null, &status);
  }
  for (size_t i = 0; i < field.repeat; ++i) {
    double* column = table.columns[field.column + i].numbers.data() + first_row;
    for (size_t row = 0; row < rows; ++row) column[row] = values[row * field.repeat + i];
  }
}

// The bytes of value `index` in a row's cell, each value being `width` long.
std::string ReadFitsBytes(fitsfile* file, const FitsField& field, size_t row, size_t index,
                          size_t width, int& status) {
  std::string bytes(width, '\0');
  const LONGLONG offset = file->Fptr->tableptr[field.number - 1].tbcol + index * width;
  fits_read_tblbytes(file, row + 1, offset + 1, width,
                     reinterpret_cast<unsigned char*>(bytes.data()), &status);
  return bytes;
}

// Reads the cells as raw bytes, since CFITSIO's own reader of strings has buffers of fixed size.
void ReadFitsText(fitsfile* file, const FitsField& field, size_t rows, Edition edition,
                  Table& table, int& status) {
  for (size_t i = 0; i < field.repeat; ++i) {
    Column& column = table.columns[field.column + i];
    ColumnBuilder builder(column.name);
    for (size_t row = 0; row < rows && status == 0; ++row) {
      const std::string cell = ReadFitsBytes(file, field, row, i, field.width, status);
      const std::string_view text = std::string_view(cell).substr(0, cell.find('\0'));
      builder.AddText(text.substr(0, text.find_last_not_of(' ') + 1));
    }
    column = std::move(builder).Finish(edition);
  }
}

void LabelFitsIntegers(fitsfile* file, const FitsField& field, Table& table, int& status) {
  // The TZERO that marks a column as unsigned.
  constexpr uint64_t kUnsignedZero = uint64_t{1} << 63;
  const tcolumn& form = file->Fptr->tableptr[field.number - 1];
  if (form.tscale != 1 || (form.tzero != 0 && form.tzero != static_cast<double>(kUnsignedZero)))
    return;
  for (size_t i = 0; i < field.repeat; ++i) {
    LabelLongIntegers(table.columns[field.column + i], [&](size_t row) {
      uint64_t bits = 0;
      for (const uint8_t byte : ReadFitsBytes(file, field, row, i, sizeof(bits), status)) {
        bits = bits << 8 | byte;
      }
      return form.tzero == 0 ? Cat(static_cast<int64_t>(bits)) : Cat(bits + kUnsignedZero);
    });
  }
}

absl::StatusOr<Table> ReadBinaryTable(fitsfile* file, const Extension& extension,
                                      const Reading& reading) {
  ASSIGN_OR_RETURN(const size_t rows, CountFitsRows(file, extension.bytes.size()));
  Table table;
  ASSIGN_OR_RETURN(std::vector<FitsField> fields, ListFitsFields(file, reading, table));
  RETURN_IF_ERROR(CheckTableBytes("the FITS table", rows * table.columns.size() * sizeof(double),
                                  reading.limits));
  int status = 0;
  for (const FitsField& field : fields) {
    if (field.type == TSTRING) ReadFitsText(file, field, rows, reading.edition, table, status);
  }
  std::erase_if(fields, [](const FitsField& field) { return field.type == TSTRING; });
  for (Column& column : table.columns) AllocateNumbers(column.numbers, rows);
  // Reads as many rows at a time as CFITSIO's buffers hold.
  long step = 1;
  fits_get_rowsize(file, &step, &status);
  for (size_t first = 0; first < rows && status == 0; first += step) {
    for (const FitsField& field : fields) {
      ReadFitsNumbers(file, field, first, std::min<size_t>(step, rows - first), table, status);
    }
  }
  RETURN_IF_ERROR(FitsStatus(status));
  if (reading.edition == Edition::kFirst) return table;
  for (const FitsField& field : fields) {
    if (field.type == TLONGLONG) LabelFitsIntegers(file, field, table, status);
  }
  RETURN_IF_ERROR(FitsStatus(status));
  if (extension.has_masks) {
    for (const Mask& mask : FindMasks(table.names())) ApplyMask(mask, 0, rows, table);
  }
  return table;
}

}  // namespace

bool IsFits(std::string_view bytes) { return bytes.starts_with("SIMPLE  ="); }

absl::StatusOr<Table> ReadFits(std::string_view bytes, const Reading& reading) {
  ASSIGN_OR_RETURN(const Extension extension, FindFitsTable(bytes, reading.format.hdu()));
  bytes = extension.bytes;
  RETURN_IF_ERROR(CheckSizeCards(bytes));
  const size_t file_bytes = bytes.size();
  // CFITSIO reads whole blocks, even past the end of a file that lacks its padding.
  std::string padded;
  if (file_bytes % kFitsBlock != 0) {
    padded.assign(bytes).resize(RoundUp(file_bytes, kFitsBlock));
    bytes = padded;
  }
  // CFITSIO is safe between threads only if it was built so.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  // It keeps the addresses of these two, and writes nothing when opened READONLY.
  void* memory = const_cast<char*>(bytes.data());
  size_t size = bytes.size();
  fitsfile* opened = nullptr;
  int status = 0;
  // CFITSIO obeys commands in a file's name, so it never sees the user's.
  fits_open_memfile(&opened, "table", READONLY, &memory, &size, 0, nullptr, &status);
  const std::unique_ptr<fitsfile, FitsCloser> file(opened);
  RETURN_IF_ERROR(FitsStatus(status));
  return ReadBinaryTable(file.get(), extension, reading);
}

}  // namespace steelyard
