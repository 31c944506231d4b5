#include "core/io/tables/arrays/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <limits>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "core/base/text.h"
#include "core/io/tables/cell_rules.h"
#include "core/io/tables/column_builder.h"

namespace steelyard {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The header is a Python literal: a dictionary of strings, words, lists and tuples.
struct Literal {
  std::string text = {};
  std::vector<Literal> items = {};
  bool is_sequence = false;
};

// A dictionary comes back as its keys and values in turn.
std::optional<Literal> TakeLiteral(std::string_view& rest, int depth = 0) {
  // This bounds the recursion on a damaged header.
  constexpr int kDeepest = 6;
  const auto skip_punctuation = [&] {
    rest.remove_prefix(std::min(rest.find_first_not_of(" ,:"), rest.size()));
  };
  skip_punctuation();
  if (rest.empty() || depth > kDeepest) return std::nullopt;
  Literal literal;
  const char first = rest.front();
  if (first == '\'' || first == '"') {
    size_t i = 1;
    for (; i < rest.size() && rest[i] != first; ++i) {
      if (rest[i] == '\\' && i + 1 < rest.size()) ++i;
      literal.text += rest[i];
    }
    if (i == rest.size()) return std::nullopt;
    rest.remove_prefix(i + 1);
  } else if (first == '{' || first == '[' || first == '(') {
    literal.is_sequence = true;
    rest.remove_prefix(1);
    for (skip_punctuation(); rest.find_first_of("}])") != 0; skip_punctuation()) {
      std::optional<Literal> item = TakeLiteral(rest, depth + 1);
      if (!item) return std::nullopt;
      literal.items.push_back(*std::move(item));
    }
    rest.remove_prefix(1);
  } else {
    literal.text = rest.substr(0, rest.find_first_of(" ,:}])", 1));
    rest.remove_prefix(literal.text.size());
  }
  return literal;
}

const Literal* ValueOf(const Literal& dictionary, std::string_view key) {
  for (size_t i = 0; i + 1 < dictionary.items.size(); i += 2) {
    if (dictionary.items[i].text == key) return &dictionary.items[i + 1];
  }
  return nullptr;
}

absl::Status DamagedNpy() { return BadInput("the .npy header is damaged"); }

// Each extent fits 32 bits, so that products of two cannot overflow.
absl::StatusOr<std::vector<size_t>> ShapeOf(const Literal& tuple) {
  std::vector<size_t> shape;
  for (const Literal& item : tuple.items) {
    uint32_t extent = 0;
    if (!absl::SimpleAtoi(item.text, &extent)) return DamagedNpy();
    shape.push_back(extent);
  }
  return shape;
}

template <typename T>
T LoadValue(const char* bytes, bool big_endian) {
  std::array<char, sizeof(T)> copy;
  std::memcpy(copy.data(), bytes, sizeof(T));
  if (big_endian) std::ranges::reverse(copy);
  return std::bit_cast<T>(copy);
}

template <typename T>
double LoadNumber(const char* bytes, bool big_endian) {
  return static_cast<double>(LoadValue<T>(bytes, big_endian));
}

// A type such as '<f8'.
struct NpyType {
  char kind = 0;
  size_t size = 0;
  bool big_endian = false;
  // Null for text, times and padding.
  double (*load)(const char*, bool) = nullptr;
  // For a time, this is the unit in which it counts from 1970.
  absl::Duration tick = {};
};

absl::StatusOr<NpyType> TypeOf(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double (*)(const char*, bool)>, 11> kNumbers = {{
      {"f8", LoadNumber<double>},
      {"f4", LoadNumber<float>},
      {"b1", LoadNumber<uint8_t>},
      {"i1", LoadNumber<int8_t>},
      {"i2", LoadNumber<int16_t>},
      {"i4", LoadNumber<int32_t>},
      {"i8", LoadNumber<int64_t>},
      {"u1", LoadNumber<uint8_t>},
      {"u2", LoadNumber<uint16_t>},
      {"u4", LoadNumber<uint32_t>},
      {"u8", LoadNumber<uint64_t>},
  }};
  const std::array<std::pair<std::string_view, absl::Duration>, 7> ticks = {
      {{"M8[D]", absl::Hours(24)},
       {"M8[h]", absl::Hours(1)},
       {"M8[m]", absl::Minutes(1)},
       {"M8[s]", absl::Seconds(1)},
       {"M8[ms]", absl::Milliseconds(1)},
       {"M8[us]", absl::Microseconds(1)},
       {"M8[ns]", absl::Nanoseconds(1)}}};
  for (const auto& [name, tick] : ticks) {
    if (text.ends_with(name)) return NpyType{'M', sizeof(int64_t), text[0] == '>', nullptr, tick};
  }
  if (text.starts_with("|O")) {
    return BadInput("the array holds Python objects; convert them to numbers or fixed-width text");
  }
  if (uint16_t size = 0; text.size() > 2 &&
                         std::from_chars(text.begin() + 2, text.end(), size).ptr == text.end() &&
                         size > 0) {
    NpyType type = {text[1], text[1] == 'U' ? size * size_t{4} : size, text[0] == '>'};
    for (const auto& [name, load] : kNumbers) {
      if (name == text.substr(1)) type.load = load;
    }
    if (type.load != nullptr || type.kind == 'S' || type.kind == 'U' || type.kind == 'V')
      return type;
  }
  return BadInput("arrays of type ", Quoted(text), " cannot be read; convert them to float64");
}

// Row i of a column starts at offset + i * stride.
struct NpyColumn {
  std::string name;
  NpyType type;
  size_t offset = 0;
  size_t stride = 0;
};

struct NpyLayout {
  size_t rows = 0;
  size_t row_bytes = 0;
  std::vector<NpyColumn> columns = {};
};

absl::Status CheckColumnCount(size_t count, const TableLimits& limits) {
  if (count <= limits.columns) return absl::OkStatus();
  return OverLimit("the array has more than ", limits.columns, " columns");
}

absl::StatusOr<NpyLayout> PlainLayout(const Literal& descr, std::span<const size_t> shape,
                                      bool by_columns, const TableLimits& limits) {
  ASSIGN_OR_RETURN(const NpyType type, TypeOf(descr.text));
  const size_t width = shape.size() == 2 ? shape[1] : 1;
  RETURN_IF_ERROR(CheckColumnCount(width, limits));
  NpyLayout layout = {.rows = shape[0], .row_bytes = width * type.size};
  for (size_t j = 0; j < width; ++j) {
    layout.columns.push_back({"", type, j * type.size * (by_columns ? layout.rows : 1),
                              by_columns ? type.size : layout.row_bytes});
  }
  return layout;
}

absl::StatusOr<NpyLayout> StructuredLayout(const Literal& descr, size_t rows,
                                           const TableLimits& limits) {
  NpyLayout layout = {.rows = rows};
  for (const Literal& field : descr.items) {
    if (field.items.size() < 2) return DamagedNpy();
    const std::string& name = field.items[0].text;
    ASSIGN_OR_RETURN(const auto shape,
                     ShapeOf(field.items.size() > 2 ? field.items[2] : Literal()));
    if (field.items[1].is_sequence || shape.size() > 1) {
      return BadInput("the field ", Quoted(name), " is nested; flatten it into columns");
    }
    ASSIGN_OR_RETURN(const NpyType type, TypeOf(field.items[1].text));
    const size_t count = shape.empty() ? 1 : shape[0];
    RETURN_IF_ERROR(CheckColumnCount(layout.columns.size() + count, limits));
    for (size_t i = 0; i < count && type.kind != 'V'; ++i) {
      layout.columns.push_back(
          {shape.empty() ? name : Cat(name, "_", i + 1), type, layout.row_bytes + i * type.size});
    }
    layout.row_bytes += count * type.size;
  }
  for (NpyColumn& column : layout.columns) column.stride = layout.row_bytes;
  return layout;
}

// Takes the header off the front of `bytes`.
absl::StatusOr<NpyLayout> TakeLayout(std::string_view& bytes, const TableLimits& limits) {
  constexpr size_t kLongestHeader = size_t{4} << 20;
  if (bytes.size() < 12) return DamagedNpy();
  const bool first_version = bytes[6] == 1;
  const size_t length =
      first_version ? LoadValue<uint16_t>(&bytes[8], false) : LoadValue<uint32_t>(&bytes[8], false);
  bytes.remove_prefix(first_version ? 10 : 12);
  if (length > std::min(bytes.size(), kLongestHeader)) return DamagedNpy();
  std::string_view text = bytes.substr(0, length);
  bytes.remove_prefix(length);

  const Literal header = TakeLiteral(text).value_or(Literal());
  const Literal* descr = ValueOf(header, "descr");
  const Literal* order = ValueOf(header, "fortran_order");
  const Literal* extents = ValueOf(header, "shape");
  if (descr == nullptr || order == nullptr || extents == nullptr) return DamagedNpy();
  ASSIGN_OR_RETURN(const std::vector<size_t> shape, ShapeOf(*extents));
  if (shape.empty() || shape.size() > (descr->is_sequence ? 1 : 2)) {
    return BadInput("an array of ", shape.size(), " dimensions is not a table");
  }
  if (descr->is_sequence) return StructuredLayout(*descr, shape[0], limits);
  return PlainLayout(*descr, shape, order->text == "True", limits);
}

void AppendUtf8(uint32_t code, std::string& text) {
  const int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(extra == 0 ? code : (0xFF80 >> extra) | code >> (6 * extra));
  for (int i = extra; i-- > 0;) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

// A time, or else fixed-width bytes or UTF-32, padded with zeros.
std::string LoadText(const char* bytes, const NpyType& type) {
  if (type.kind == 'M') {
    constexpr int64_t kNotATime = std::numeric_limits<int64_t>::min();
    const auto ticks = LoadValue<int64_t>(bytes, type.big_endian);
    if (ticks == kNotATime) return "";
    return absl::FormatTime(type.tick == absl::Hours(24) ? "%E4Y-%m-%d" : "%E4Y-%m-%dT%H:%M:%E*S",
                            absl::UnixEpoch() + ticks * type.tick, absl::UTCTimeZone());
  }
  if (type.kind != 'U') return {bytes, std::find(bytes, bytes + type.size, '\0')};
  std::string text;
  for (size_t i = 0; i < type.size; i += 4) {
    const auto code = LoadValue<uint32_t>(bytes + i, type.big_endian);
    if (code == 0) break;
    AppendUtf8(code, text);
  }
  return text;
}

Column LoadColumn(std::string_view data, size_t rows, const NpyColumn& source, Edition edition) {
  const auto cell = [&](size_t row) { return data.data() + source.offset + row * source.stride; };
  if (source.type.load == nullptr) {
    ColumnBuilder builder(source.name);
    for (size_t row = 0; row < rows; ++row) builder.AddText(LoadText(cell(row), source.type));
    return std::move(builder).Finish(edition);
  }
  Column column = {.name = source.name};
  AllocateNumbers(column.numbers, rows);
  for (size_t row = 0; row < rows; ++row) {
    column.numbers[row] = source.type.load(cell(row), source.type.big_endian);
  }
  const NpyType& type = source.type;
  if (type.size == sizeof(int64_t) && type.kind != 'f' && edition != Edition::kFirst) {
    LabelLongIntegers(column, [&](size_t row) {
      const auto bits = LoadValue<uint64_t>(cell(row), type.big_endian);
      return type.kind == 'u' ? Cat(bits) : Cat(static_cast<int64_t>(bits));
    });
  }
  return column;
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kNpyMagic); }

absl::StatusOr<Table> ReadNpy(std::string_view bytes, const Reading& reading) {
  const TableLimits& limits = reading.limits;
  ASSIGN_OR_RETURN(const NpyLayout layout, TakeLayout(bytes, limits));
  if (layout.columns.empty()) return BadInput("the array has no columns");
  if (layout.rows > bytes.size() / layout.row_bytes) {
    return BadInput("the file is cut short: it holds ", bytes.size() / layout.row_bytes, " of its ",
                    layout.rows, " rows");
  }
  RETURN_IF_ERROR(
      CheckTableBytes("the array", layout.rows * layout.columns.size() * sizeof(double), limits));
  Table table;
  for (const NpyColumn& column : layout.columns) {
    table.columns.push_back(LoadColumn(bytes, layout.rows, column, reading.edition));
  }
  return table;
}

}  // namespace steelyard
