#include "core/io/tables/text/text_table.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/column_builder.h"
#include "core/io/tables/column_names.h"
#include "core/io/tables/text/plain_lines.h"
#include "core/io/tables/text/records.h"
#include "core/io/tables/text/snana.h"
#include "core/io/tables/text/text_layout.h"
#include "core/io/tables/text/totals.h"

namespace steelyard {
namespace {

// A block fits a core's own cache, and a search is long enough to be worth a task.
constexpr size_t kTextBlockBytes = size_t{256} << 10;
constexpr size_t kSearchBytes = size_t{4} << 20;
// A block stops trying TakePlainLines while the rows that it turned down exceed half of the rows
// so far by this many, since each failed try is wasted work.
constexpr size_t kToleratedRefusals = 16;

// What a column holds, in rising order of what it must keep.
enum class CellKind : uint8_t { kNumbers, kText, kDeclaredText };

struct TextSource {
  std::string_view name;
  TextLayout layout;
  Edition edition;
  // For each cell of a row, its column in the table.
  std::vector<size_t> columns = {};
  // A row may stop short of the unnamed columns at its end.
  size_t fewest_cells = 0;
  bool has_quotes = false;
};

// Whole records of one file.
struct TextBlock {
  uint32_t file = 0;
  std::string_view text;
  // Set by the first pass. Rows and lines of the origins count from the block's start.
  size_t rows = 0;
  size_t lines = 0;
  // Whether each line is a row that may start with a number.
  bool plain = false;
  std::vector<RowOrigin> origins = {};
  size_t first_row = 0;
  size_t first_line = 0;
  // What the second pass met in each column.
  std::vector<CellKind> kinds = {};
  // For each column of text, its distinct cells as written. The rows' codes first index these.
  std::vector<std::vector<std::string_view>> cells = {};
  // The first error, and its line counted from the block's start.
  absl::Status error = {};
  size_t error_line = 0;
};

bool HasQuotes(std::string_view text, const Execution& execution) {
  std::atomic<bool> found = false;
  execution.For(DivideUp(text.size(), kSearchBytes), [&](size_t i) {
    const std::string_view piece = text.substr(i * kSearchBytes, kSearchBytes);
    if (!found && piece.find('"') != std::string_view::npos) found = true;
  });
  return found;
}

// The length of the next block. Only where there are quotes must its records be walked.
size_t BlockLength(std::string_view text, const TextSource& source) {
  const size_t length = std::min(text.find('\n', kTextBlockBytes), text.size() - 1) + 1;
  if (!source.has_quotes || text.substr(0, length).find('"') == std::string_view::npos)
    return length;
  RecordReader reader(text, source.layout.dialect);
  while (text.size() - reader.rest().size() < length) reader.Next();
  return text.size() - reader.rest().size();
}

// Calls visit(cells, line) for each row of a block, until one gives an error.
template <typename Visit>
void ForEachRow(const TextSource& source, TextBlock& block, Visit visit) {
  const TextLayout& layout = source.layout;
  RecordReader reader(block.text, layout.dialect, 0);
  while (!reader.done() && block.error.ok()) {
    const Record record = reader.Next();
    if (!record.has_cells(layout.dialect)) continue;
    block.error_line = record.line;
    if (!layout.keyed) {
      if (layout.names.size() > 1 && record.text == layout.header) continue;
      block.error = visit(record.text, record.line);
    } else if (const auto row = SnanaRow(record.text, layout, source.edition); !row.ok()) {
      block.error = row.status();
    } else if (row->has_value()) {
      block.error = visit(**row, record.line);
    }
  }
  block.lines = reader.line();
}

absl::Status WrongWidth(std::string_view row, const TextSource& source) {
  size_t count = 0;
  for (CellReader cells(row, source.layout.dialect); !cells.done(); cells.Take()) ++count;
  return BadInput("this row has ", count, count == 1 ? " cell" : " cells", ", but the header has ",
                  source.fewest_cells, ": ", Quoted(row));
}

// Counts the rows of a plain block, or returns false. A header that starts like a number rules this
// out, since a repeat of it would be counted as a row.
bool CountPlainRows(const TextSource& source, TextBlock& block) {
  const std::string_view header = source.layout.header;
  if (source.has_quotes || source.layout.keyed || (!header.empty() && MayStartNumber(header[0])))
    return false;
  const std::optional<size_t> lines = CountPlainLines(block.text);
  if (!lines || *lines * source.fewest_cells > block.text.size()) return false;
  block.rows = block.lines = *lines;
  block.origins = {{0, block.file, 0}};
  return true;
}

void CountRows(const TextSource& source, TextBlock& block) {
  block.plain = CountPlainRows(source, block);
  if (block.plain) return;
  size_t next_line = std::string_view::npos;
  ForEachRow(source, block, [&](std::string_view row, size_t line) {
    // Refused here, so that a few bytes cannot ask for the memory of a wide row.
    if (row.size() + 1 < source.fewest_cells) return WrongWidth(row, source);
    if (line != next_line) block.origins.push_back({block.rows, block.file, line});
    next_line = line + 1;
    ++block.rows;
    return absl::OkStatus();
  });
}

// Reads a cell that TakeNumber turned down. Raises `kind` if the cell's text must be kept too.
double NumberOfOddCell(std::string_view written, const TextSource& source, CellKind& kind) {
  std::string_view cell = Unquoted(written);
  const bool quoted = cell.size() < written.size();
  while (cell.starts_with(' ')) cell.remove_prefix(1);
  while (cell.ends_with(' ')) cell.remove_suffix(1);
  const std::optional<double> number = SpelledNumber(cell, source.layout.dialect.decimal_mark);
  if (!number) {
    if (!IsMissingMark(cell)) kind = std::max(kind, CellKind::kText);
    return NumberOfWord(cell);
  }
  if (source.edition == Edition::kFirst || kind == CellKind::kDeclaredText) return *number;
  // A decimal comma may need its quotes.
  if (quoted && source.layout.quotes_mark_text && cell.find(',') == std::string_view::npos &&
      cell != FormatNumber(*number)) {
    kind = CellKind::kDeclaredText;
  } else if (IsIdentifier(cell.substr(cell.starts_with('-') ? 1 : 0), std::abs(*number))) {
    kind = CellKind::kText;
  }
  return *number;
}

void ParseNumbers(const TextSource& source, TextBlock& block, Table& table) {
  std::vector<double*> targets;
  targets.reserve(source.columns.size());
  for (const size_t column : source.columns) {
    targets.push_back(table.columns[column].numbers.data() + block.first_row);
  }
  block.kinds.resize(table.columns.size());
  for (size_t i = 0; i < source.layout.declared_text.size(); ++i) {
    if (source.layout.declared_text[i]) block.kinds[source.columns[i]] = CellKind::kDeclaredText;
  }
  const Dialect dialect = source.layout.dialect;
  size_t row = 0;
  const auto parse_row = [&](std::string_view text, size_t) {
    CellReader cells(text, dialect);
    size_t i = cells.TakeNumbers(targets, row);
    while (i < targets.size() && !cells.done()) {
      targets[i][row] = NumberOfOddCell(cells.Take(), source, block.kinds[source.columns[i]]);
      ++i;
      i += cells.TakeNumbers(std::span(targets).subspan(i), row);
    }
    bool fits = i >= source.fewest_cells;
    for (; i < targets.size(); ++i) targets[i][row] = kNaN;
    while (fits && !cells.done()) fits = Unquoted(cells.Take()).empty();
    ++row;
    if (cells.bad_quote()) return BadInput("a quote does not close at the end of its cell");
    return fits ? absl::OkStatus() : WrongWidth(text, source);
  };
  if (!block.plain) return ForEachRow(source, block, parse_row);
  for (size_t position = 0, odd_rows = 0; row < block.rows && block.error.ok(); ++odd_rows) {
    if (odd_rows < kToleratedRefusals + row / 2)
      TakePlainLines(block.text, dialect, targets, position, row);
    const size_t end = block.text.find('\n', position);
    block.error_line = row;
    const std::string_view line = block.text.substr(position, end - position);
    block.error = parse_row(RecordReader(line, dialect).Next().text, row);
    position = end + 1;
  }
}

void CollectCells(const TextSource& source, TextBlock& block, Table& table) {
  size_t width = source.columns.size();
  while (table.columns[source.columns[width - 1]].codes.empty()) --width;
  std::vector<absl::flat_hash_map<absl::string_view, uint32_t>> seen(width);
  block.cells.resize(table.columns.size());
  size_t row = block.first_row;
  ForEachRow(source, block, [&](std::string_view text, size_t) {
    CellReader cells(text, source.layout.dialect);
    for (size_t i = 0; i < width; ++i) {
      const std::string_view cell = cells.done() ? "" : cells.Take();
      std::vector<uint32_t>& codes = table.columns[source.columns[i]].codes;
      if (codes.empty()) continue;
      const auto [entry, added] = seen[i].try_emplace(ToAbsl(cell), seen[i].size());
      if (added) block.cells[source.columns[i]].push_back(cell);
      codes[row] = entry->second;
    }
    ++row;
    return absl::OkStatus();
  });
}

class TextTableReader {
 public:
  explicit TextTableReader(const Reading& reading)
      : execution_(reading.execution), limits_(reading.limits), edition_(reading.edition) {}

  absl::Status AddFile(const TextFile& file, TextLayout layout) {
    TextSource& source = sources_.emplace_back(TextSource{file.name, std::move(layout), edition_});
    std::vector<std::string> names = source.layout.names;
    while (!names.empty() && names.back().empty()) names.pop_back();
    source.fewest_cells = names.size();
    names = DistinctNames(source.layout.names);
    if (sources_.size() == 1) {
      for (const std::string& name : names) table_.columns.push_back({.name = name});
    }
    ASSIGN_OR_RETURN(source.columns,
                     MatchColumns(file.name, names, sources_[0].name, table_.names()));
    source.has_quotes = HasQuotes(source.layout.body, execution_);
    for (std::string_view rest = source.layout.body; !rest.empty();) {
      const size_t length = BlockLength(rest, source);
      blocks_.push_back({static_cast<uint32_t>(table_.files.size()), rest.substr(0, length)});
      rest.remove_prefix(length);
    }
    table_.files.push_back(file.name);
    return absl::OkStatus();
  }

  absl::StatusOr<Table> Read() && {
    ForEachBlock(CountRows);
    const size_t rows = PlaceBlocks();
    RETURN_IF_ERROR(FirstError());
    RETURN_IF_ERROR(Reserve(rows * table_.columns.size() * sizeof(double)));
    execution_.For(table_.columns.size(),
                   [&](size_t column) { AllocateNumbers(table_.columns[column].numbers, rows); });
    RETURN_IF_ERROR(execution_.status());
    ForEachBlock([&](const auto& source, auto& block) { ParseNumbers(source, block, table_); });
    RETURN_IF_ERROR(FirstError());
    RETURN_IF_ERROR(ReadLabels());
    ApplyMasks();
    DropEmptyUnnamedColumns();
    const TextLayout& layout = sources_[0].layout;
    // Rows of totals come from spreadsheets, which do not write formats that declare their columns.
    if (!layout.dialect.strict) RETURN_IF_ERROR(RefuseTotals(table_));
    const auto keyed = [](const TextSource& source) { return source.layout.keyed; };
    if (edition_ != Edition::kFirst && std::ranges::any_of(sources_, keyed)) FlagSentinels(table_);
    return std::move(table_);
  }

 private:
  void ForEachBlock(absl::FunctionRef<void(const TextSource&, TextBlock&)> pass) {
    execution_.For(blocks_.size(), [&](size_t i) { pass(sources_[blocks_[i].file], blocks_[i]); });
  }

  absl::Status FirstError() const {
    RETURN_IF_ERROR(execution_.status());
    for (const TextBlock& block : blocks_) {
      if (block.error.ok()) continue;
      return At(Cat(sources_[block.file].name, ":", block.first_line + block.error_line),
                block.error);
    }
    return absl::OkStatus();
  }

  absl::Status Reserve(size_t bytes) {
    bytes_ += bytes;
    return CheckTableBytes(sources_[0].name, bytes_, limits_);
  }

  // Gives each block its first row and line, and the table its origins. Returns the rows in all.
  size_t PlaceBlocks() {
    size_t rows = 0;
    const TextBlock* previous = nullptr;
    for (TextBlock& block : blocks_) {
      const bool continues = previous != nullptr && previous->file == block.file;
      block.first_line = continues ? previous->first_line + previous->lines
                                   : sources_[block.file].layout.first_line;
      block.first_row = rows;
      for (const RowOrigin& origin : std::exchange(block.origins, {})) {
        table_.origins.push_back(
            {rows + origin.first_row, block.file, block.first_line + origin.first_line});
      }
      rows += block.rows;
      previous = &block;
    }
    return rows;
  }

  CellKind KindOf(size_t column) const {
    CellKind kind = CellKind::kNumbers;
    for (const TextBlock& block : blocks_) kind = std::max(kind, block.kinds[column]);
    return kind;
  }

  absl::Status ReadLabels() {
    std::vector<size_t> columns;
    for (size_t i = 0; i < table_.columns.size(); ++i) {
      if (table_.rows() == 0 || KindOf(i) == CellKind::kNumbers) continue;
      RETURN_IF_ERROR(Reserve(table_.rows() * sizeof(uint32_t)));
      table_.columns[i].codes.resize(table_.rows());
      columns.push_back(i);
    }
    if (columns.empty()) return absl::OkStatus();
    ForEachBlock([&](const auto& source, auto& block) { CollectCells(source, block, table_); });
    RETURN_IF_ERROR(execution_.status());
    for (const TextBlock& block : blocks_) {
      for (const size_t i : columns) {
        RETURN_IF_ERROR(Reserve(block.cells[i].size() * sizeof(std::string)));
      }
    }
    execution_.For(columns.size(), [&](size_t i) { MergeLabels(columns[i]); });
    return execution_.status();
  }

  // Turns the blocks' own codes into the column's, which follow the order of first appearance.
  void MergeLabels(size_t index) {
    Column& column = table_.columns[index];
    LabelSet labels;
    std::vector<uint32_t> codes;
    for (TextBlock& block : blocks_) {
      codes.clear();
      for (const std::string_view cell : std::exchange(block.cells[index], {})) {
        codes.push_back(labels.CodeOf(CellText(cell)));
      }
      for (uint32_t& code : std::span(column.codes).subspan(block.first_row, block.rows)) {
        code = codes[code];
      }
    }
    column.labels = std::move(labels).Finish();
    if (edition_ != Edition::kFirst) SettleLabels(column, KindOf(index) == CellKind::kDeclaredText);
  }

  void ApplyMasks() {
    for (const TextBlock& block : blocks_) {
      const TextSource& source = sources_[block.file];
      for (const Mask& mask : source.layout.masks) {
        ApplyMask({source.columns[mask.values], source.columns[mask.flags]}, block.first_row,
                  block.first_row + block.rows, table_);
      }
    }
  }

  // Spreadsheets leave these at the side of a table.
  void DropEmptyUnnamedColumns() {
    std::vector<Column> kept;
    for (size_t i = 0; i < table_.columns.size(); ++i) {
      Column& column = table_.columns[i];
      const bool drop = sources_[0].layout.names[i].empty() && !column.has_text() &&
                        std::ranges::all_of(column.numbers, [](double x) { return std::isnan(x); });
      if (!drop || (kept.empty() && i + 1 == table_.columns.size()))
        kept.push_back(std::move(column));
    }
    table_.columns = std::move(kept);
  }

  const Execution& execution_;
  const TableLimits& limits_;
  Edition edition_;
  std::vector<TextSource> sources_;
  std::vector<TextBlock> blocks_;
  size_t bytes_ = 0;
  Table table_;
};

}  // namespace

absl::StatusOr<Table> ReadTextTable(std::span<const TextFile> files, const Reading& reading) {
  std::vector<absl::StatusOr<TextLayout>> layouts(files.size());
  reading.execution.For(files.size(), [&](size_t i) {
    layouts[i] = FindLayout(files[i].name, files[i].text, reading);
  });
  RETURN_IF_ERROR(reading.execution.status());
  TextTableReader reader(reading);
  for (size_t i = 0; i < files.size(); ++i) {
    RETURN_IF_ERROR(layouts[i].status());
    RETURN_IF_ERROR(reader.AddFile(files[i], *std::move(layouts[i])));
  }
  return std::move(reader).Read();
}

}  // namespace steelyard
