#include "core/io/tables/text/snana.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

// The search for the header gives up after this many lines without a key. The search for the key
// of the rows reads this many lines after the header.
constexpr size_t kSnanaLines = 200;

struct KeyedLine {
  // Without its colon. Empty if the line has none.
  std::string_view key = {};
  std::string_view cells = {};
};

// A spreadsheet may have put the key in quotes, and a separator after it.
KeyedLine SplitKey(std::string_view line, char separator = ' ') {
  const bool quoted = line.starts_with('"');
  if (quoted) line.remove_prefix(1);
  const size_t colon = line.find_first_of(": \t,;");
  if (colon == std::string_view::npos || line[colon] != ':') return {};
  std::string_view cells = line.substr(colon + 1);
  if (quoted && cells.starts_with('"')) cells.remove_prefix(1);
  cells = Stripped(cells);
  if (cells.starts_with(separator)) cells.remove_prefix(1);
  return {line.substr(0, colon), Stripped(cells)};
}

bool IsRowKey(std::string_view key, Edition edition) {
  return key == "SN" || key == "ROW" || key == "GAL" ||
         (edition != Edition::kFirst && (key == "OBS" || key == "STAR"));
}

// Whether a line with an unknown key has a cell for each column. It is false for a table of one
// column, where any setting would pass for a row.
bool FillsRow(const KeyedLine& line, const TextLayout& layout) {
  const bool setting = line.key.starts_with("VARNAMES") || line.key.starts_with("NVAR") ||
                       line.key.starts_with("END") || line.key == "WGT";
  const size_t width = layout.names.size();
  if (line.key.empty() || setting || width == 1) return false;
  const auto cells = SplitCells(line.cells, layout.dialect, width + 1);
  return cells.size() == width && !Unquoted(cells.back()).empty();
}

std::string_view FindRowKey(const TextLayout& layout) {
  std::string_view found;
  RecordReader reader(layout.body, layout.dialect);
  while (!reader.done() && reader.line() < kSnanaLines) {
    const Record record = reader.Next();
    if (!record.has_cells(layout.dialect)) continue;
    const KeyedLine line = SplitKey(record.text, layout.dialect.separator);
    if (IsRowKey(line.key, Edition::kLatest)) return {};
    if (found.empty() && FillsRow(line, layout)) found = line.key;
  }
  return found;
}

}  // namespace

std::optional<TextLayout> FindSnanaLayout(std::string_view text, const Reading& reading) {
  const bool first_edition = reading.edition == Edition::kFirst;
  bool in_documentation = false;
  RecordReader reader(text, {});
  for (size_t seen = 0; !reader.done() && seen < kSnanaLines;) {
    const Record record = reader.Next();
    if (record.text.empty() || record.is_comment()) continue;
    const auto [key, rest] = SplitKey(record.text);
    if (!first_edition && key.starts_with("DOCUMENTATION"))
      in_documentation = key == "DOCUMENTATION";
    if (in_documentation) continue;
    if (key.empty() || first_edition) ++seen;
    if (key != "VARNAMES" || (first_edition && record.text.starts_with('"'))) continue;

    const bool respelled = !first_edition && rest.find_first_of(",;|") == 0;
    TextLayout layout = {.dialect = {.separator = respelled ? rest[0] : ' '},
                         .header = record.text,
                         .keyed = true,
                         .body = reader.rest(),
                         .first_line = reader.line()};
    for (const auto cell : SplitCells(SplitKey(record.text, layout.dialect.separator).cells,
                                      layout.dialect, reading.limits.columns + 1)) {
      layout.names.push_back(CellText(cell));
    }
    if (!first_edition) layout.row_key = FindRowKey(layout);
    return layout;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<std::string_view>> SnanaRow(std::string_view line,
                                                         const TextLayout& layout,
                                                         Edition edition) {
  const KeyedLine keyed = SplitKey(line, layout.dialect.separator);
  // A damaged key must not pass for that of a setting, or its row would vanish.
  const bool damaged =
      edition != Edition::kFirst && !keyed.key.empty() && !absl::ascii_isalpha(keyed.key[0]);
  if (keyed.key.empty() || damaged) return BadInput("a row must start with a key such as SN:");
  if (IsRowKey(keyed.key, edition) || keyed.key == layout.row_key) return keyed.cells;
  const auto cells = [&](std::string_view text) {
    return SplitCells(text, layout.dialect, layout.names.size() + 2);
  };
  if (keyed.key == "VARNAMES" && cells(line) != cells(layout.header)) {
    return BadInput("this VARNAMES differs from the first");
  }
  if (edition != Edition::kFirst && FillsRow(keyed, layout)) {
    return BadInput("this line has a cell for each column, but its key ", Quoted(keyed.key),
                    " is not that of the rows. Give it their key, or put # before it");
  }
  return std::nullopt;
}

}  // namespace steelyard
