#include "core/io/tables/text/fixed_width.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/column_builder.h"

namespace steelyard {
namespace {

// A byte-by-byte description starts within this much of the top, even after a long abstract.
constexpr size_t kCdsPreambleBytes = 100'000;
// Rules are 79 or 80 long. A row that holds only a null such as --- is far shorter.
constexpr size_t kShortestCdsRule = 40;

struct Field {
  std::string_view name;
  // Its characters, counted from 0, up to but not including `end`.
  size_t first = 0;
  size_t end = 0;
  bool text = false;
  // What stands for a missing value.
  std::string_view null = {};
};

struct FixedTable {
  std::vector<Field> fields;
  Lines rows;
  // No character lies outside the fields: one that does shows a row that has slipped.
  bool covers_line = false;
};

// The byte at which each character starts, and then the line's length. Writers pad by characters.
void FindCharacters(std::string_view line, std::vector<size_t>& starts) {
  starts.clear();
  for (size_t i = 0; i < line.size(); ++i) {
    if ((line[i] & 0xC0) != 0x80) starts.push_back(i);
  }
  starts.push_back(line.size());
}

void AppendCell(std::string_view cell, bool alone, std::string& body) {
  if (cell.find_first_of("\"#`\t") == std::string_view::npos && !(alone && cell.empty())) {
    body += cell;
  } else {
    body += Cat("\"", absl::StrReplaceAll(ToAbsl(cell), {{"\"", "\"\""}}), "\"");
  }
}

absl::StatusOr<TextLayout> Rewritten(std::string_view file, FixedTable table,
                                     const TableLimits& limits) {
  TextLayout layout = {.dialect = {.separator = '\t', .strict = true},
                       .first_line = table.rows.number()};
  for (const Field& field : table.fields) {
    layout.names.push_back(ValidUtf8(field.name));
    layout.declared_text.push_back(field.text);
  }
  const auto body = std::make_shared<std::string>();
  std::vector<size_t> starts;
  for (; !table.rows.done(); *body += '\n') {
    const std::string_view line = table.rows.Next();
    if (Stripped(line).empty()) continue;
    FindCharacters(line, starts);
    const auto between = [&](size_t first, size_t end) {
      const size_t from = starts[std::min(first, starts.size() - 1)];
      return Stripped(line.substr(from, starts[std::min(end, starts.size() - 1)] - from));
    };
    bool slipped = !between(table.fields.back().end, line.size() + table.fields.back().end).empty();
    for (const Field& field : table.fields) {
      if (&field != table.fields.data()) *body += '\t';
      const std::string_view cell = between(field.first, field.end);
      const bool null =
          cell == field.null || (!field.text && !field.null.empty() && SpelledNumber(cell) &&
                                 SpelledNumber(cell) == SpelledNumber(field.null));
      AppendCell(null ? "" : cell, table.fields.size() == 1, *body);
      slipped = slipped || (table.covers_line && !between(field.first - 1, field.first).empty());
      RETURN_IF_ERROR(CheckTableBytes(file, body->size(), limits));
    }
    if (slipped && table.covers_line) {
      return BadInput(file, ":", table.rows.number() - 1,
                      ": the cells of this row do not lie between the header's bars");
    }
  }
  layout.body = *body;
  layout.storage = body;
  return layout;
}

// Keywords behind backslashes, then up to four lines between bars: names, types, units and nulls.
std::optional<FixedTable> IpacTable(std::string_view text, size_t most_columns) {
  Lines lines(text);
  bool has_keywords = false;
  for (Lines ahead = lines; !ahead.done(); lines = ahead) {
    const std::string_view line = ahead.Next();
    if (!line.starts_with('\\') && !Stripped(line).empty()) break;
    has_keywords = has_keywords || line.starts_with('\\');
  }
  std::vector<std::string_view> header;
  while (lines.text().starts_with('|') && header.size() < 4)
    header.push_back(Stripped(lines.Next()));
  // In Markdown and its like, the rows have bars too.
  if (header.empty() || !header[0].ends_with('|') || header[0].size() < 2 ||
      lines.text().starts_with('|') || (Stripped(lines.text()).empty() && !has_keywords)) {
    return std::nullopt;
  }

  FixedTable table = {.fields = {}, .rows = lines, .covers_line = true};
  // Takes the next cell off a line of the header, which may pad it with dashes.
  const auto take = [&](size_t line) {
    if (line >= header.size() || header[line].empty()) return std::string_view();
    header[line].remove_prefix(1);
    const std::string_view cell = header[line].substr(0, header[line].find('|'));
    header[line].remove_prefix(cell.size());
    return cell;
  };
  const auto undashed = [](std::string_view cell) {
    cell.remove_prefix(std::min(cell.find_first_not_of(" -"), cell.size()));
    return cell.substr(0, cell.find_last_not_of(" -") + 1);
  };
  std::vector<size_t> starts;
  for (size_t bar = 0; header[0].size() > 1 && table.fields.size() <= most_columns;) {
    const std::string_view name = take(0);
    const std::string type = absl::AsciiStrToLower(ToAbsl(undashed(take(1))));
    FindCharacters(name, starts);
    table.fields.push_back({.name = undashed(name),
                            .first = bar + 1,
                            .end = bar + starts.size(),
                            .text = type.starts_with('c') || type.starts_with("da"),
                            .null = Stripped(take(3))});
    bar = table.fields.back().end;
  }
  return table;
}

bool IsCdsRule(std::string_view line) {
  line = Stripped(line);
  return line.size() >= kShortestCdsRule && line.find_first_not_of("-=") == std::string_view::npos;
}

std::string_view TakeWord(std::string_view& line, const char* ends = " ") {
  line = Stripped(line);
  const std::string_view word = line.substr(0, line.find_first_of(ends));
  line = Stripped(line.substr(word.size()));
  return word;
}

// As in "  5-  8 F4.1 mag mu *[38/41]?=-9.9 Distance modulus". Other lines continue an explanation.
std::optional<Field> CdsField(std::string_view line) {
  uint32_t first = 0;
  if (!absl::SimpleAtoi(ToAbsl(TakeWord(line, " -")), &first) || first == 0) return std::nullopt;
  uint32_t last = first;
  if (line.starts_with('-')) {
    line.remove_prefix(1);
    if (!absl::SimpleAtoi(ToAbsl(TakeWord(line)), &last) || last < first) return std::nullopt;
  }
  const std::string_view format = TakeWord(line);
  if (format.size() < 2 || !absl::StrContains("AIFED", format[0]) ||
      format.find_first_not_of("0123456789.", 1) != std::string_view::npos) {
    return std::nullopt;
  }
  TakeWord(line);  // The unit.
  Field field = {.name = TakeWord(line), .first = first - 1, .end = last, .text = format[0] == 'A'};
  if (field.name == "---") field.name = "";
  if (line.starts_with('*')) line.remove_prefix(1);
  // Either bracket may stand at either end of the limits.
  if (line.find_first_of("[]") == 0) line.remove_prefix(line.find_first_of("[]", 1) + 1);
  if (line = Stripped(line); line.starts_with("?="))
    field.null = Unquoted(TakeWord(line).substr(2));
  return field;
}

// The description lies between the second and third rules after its heading. The rows follow the
// file's last rule.
absl::StatusOr<std::optional<FixedTable>> CdsTable(std::string_view file, std::string_view text,
                                                   size_t most_columns) {
  const auto is_heading = [](std::string_view line) {
    return absl::StartsWithIgnoreCase(ToAbsl(line), "Byte-by-byte Description");
  };
  Lines lines(text);
  while (!is_heading(lines.Next())) {
    if (lines.done() || text.size() - lines.text().size() > kCdsPreambleBytes) return std::nullopt;
  }
  FixedTable table = {.fields = {}, .rows = lines};
  for (size_t rules = 0; !lines.done();) {
    const std::string_view line = lines.Next();
    if (is_heading(line)) {
      return BadInput(
          file, ":", lines.number() - 1,
          ": a second table is described here. Keep one description, with its rows below it");
    }
    if (IsCdsRule(line) || line.starts_with("(End)")) {
      ++rules;
      table.rows = lines;
    } else if (rules == 2 && table.fields.size() <= most_columns) {
      if (const std::optional<Field> field = CdsField(line)) table.fields.push_back(*field);
    }
  }
  if (table.fields.empty()) return BadInput(file, ": the byte-by-byte description names no column");
  if (Stripped(table.rows.text()).empty()) {
    return BadInput(file, ": describes a table, but holds no rows. Append the file of rows to it");
  }
  return table;
}

}  // namespace

absl::StatusOr<std::optional<TextLayout>> FindFixedWidthLayout(std::string_view file,
                                                               std::string_view text,
                                                               const TableLimits& limits) {
  std::optional<FixedTable> table = IpacTable(text, limits.columns);
  if (!table) {
    ASSIGN_OR_RETURN(table, CdsTable(file, text, limits.columns));
  }
  if (!table) return std::nullopt;
  return Rewritten(file, *std::move(table), limits);
}

}  // namespace steelyard
