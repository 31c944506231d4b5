#include "core/io/tables/text/catalogs.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/text/fixed_width.h"

namespace steelyard {
namespace {

// YAML is parsed at about a megabyte a second, into a hundred times its size.
constexpr size_t kLongestEcsvHeader = 2'000'000;

// The comments at the top of a file, and the line that follows them.
struct Preamble {
  std::string_view comments;
  std::string_view names;
  // After the names.
  Lines rest;
};

Preamble ReadPreamble(std::string_view text) {
  Lines lines(text);
  while (!lines.done()) {
    const std::string_view line = lines.Next();
    if (line.starts_with('#') || Stripped(line).empty()) continue;
    return {{text.begin(), line.begin()}, line, lines};
  }
  return {text, {}, lines};
}

// Writers leave a first cell such as #1 unquoted, and its row would vanish as a comment.
absl::Status RefuseRowsLikeComments(std::string_view file, const TextLayout& layout) {
  if (!layout.declared_text.front()) return absl::OkStatus();
  const size_t width = layout.names.size();
  for (Lines lines(layout.body, layout.first_line); !lines.done();) {
    const std::string_view line = lines.Next();
    if (line.size() < 2 || line[0] != '#' || line[1] == ' ') continue;
    if (SplitCells(line, layout.dialect, width + 1).size() != width) continue;
    return BadInput(file, ":", lines.number() - 1, ": ", Quoted(line),
                    " may be a row or a comment. ",
                    "Put its first cell in quotes, or a space after the #");
  }
  return absl::OkStatus();
}

absl::StatusOr<TextLayout> EcsvLayout(std::string_view file, const Preamble& top) {
  if (top.comments.size() > kLongestEcsvHeader) {
    return OverLimit(file, ": an ECSV header may hold at most ", FormatBytes(kLongestEcsvHeader));
  }
  // The version line is not YAML, and ## marks a true comment. Both become blank lines, so that
  // errors have the right line numbers.
  std::string yaml;
  for (Lines lines(top.comments); !lines.done(); yaml += '\n') {
    const std::string_view line = lines.Next();
    if (line.starts_with("# ") && !line.starts_with("# %ECSV")) yaml += line.substr(2);
  }
  TextLayout layout = {.dialect = {.strict = true},
                       .header = Stripped(top.names),
                       .body = top.rest.text(),
                       .first_line = top.rest.number()};
  try {
    const YAML::Node header = YAML::Load(yaml);
    if (header["delimiter"]) layout.dialect.separator = header["delimiter"].Scalar()[0];
    for (const YAML::Node& column : header["datatype"]) {
      layout.names.push_back(ValidUtf8(column["name"].as<std::string>()));
      layout.declared_text.push_back(column["datatype"].as<std::string>("") == "string");
    }
  } catch (const YAML::Exception& error) {
    return BadInput(file, ":", std::max(error.mark.line, 0) + 1,
                    ": the ECSV header is damaged: ", error.msg);
  }
  if (layout.names.empty()) return BadInput(file, ": the ECSV header declares no column");
  std::vector<std::string> names;
  for (const auto cell : SplitCells(top.names, layout.dialect, layout.names.size() + 1)) {
    names.push_back(CellText(cell));
  }
  if (names != layout.names) {
    return BadInput(file, ":", layout.first_line - 1, ": this line does not hold the ",
                    layout.names.size(), " names that the ECSV header declares, parted by ",
                    Quoted({&layout.dialect.separator, 1}));
  }
  if (yaml.find(kAstropyMaskKey) != std::string::npos) layout.masks = FindMasks(layout.names);
  return layout;
}

TextLayout SeparatedLayout(std::string_view header, char separator, const Lines& body,
                           size_t most) {
  TextLayout layout = {.dialect = {.separator = separator, .strict = true},
                       .header = header,
                       .body = body.text(),
                       .first_line = body.number()};
  for (const auto cell : SplitCells(header, layout.dialect, most)) {
    layout.names.push_back(CellText(cell));
  }
  return layout;
}

// The names of the columns that a line such as "#Column<tab>Name<tab>(A10)" declares to be text.
absl::flat_hash_set<std::string> VizierTextColumns(std::string_view comments) {
  absl::flat_hash_set<std::string> names;
  for (Lines lines(comments); !lines.done();) {
    const auto cells = SplitCells(lines.Next(), {.separator = '\t', .strict = true}, 3);
    if (cells.size() == 3 && cells[0] == "#Column" &&
        absl::StartsWithIgnoreCase(ToAbsl(cells[2]), "(a")) {
      names.insert(CellText(cells[1]));
    }
  }
  return names;
}

// VizieR's header has three lines: names, units and a rule of dashes.
std::optional<TextLayout> VizierLayout(const Preamble& top, size_t most) {
  Lines lines = top.rest;
  const std::string_view units = lines.Next();
  const std::string_view rule = Stripped(lines.Next());
  const size_t gap = rule.find_first_not_of('-');
  const char separator = gap == std::string_view::npos ? '\t' : rule[gap];
  if (!rule.starts_with('-') || !absl::StrContains("\t;|", separator) ||
      rule.find_first_not_of(std::string{'-', separator}) != std::string_view::npos) {
    return std::nullopt;
  }
  TextLayout layout = SeparatedLayout(top.names, separator, lines, most);
  const size_t gaps = std::ranges::count(rule, separator);
  // More evidence is needed, since the three lines could also be a title, names and a rule, or
  // names and two rows.
  const bool marked = top.comments.find("#RESOURCE") != std::string_view::npos;
  const auto is_number = [](std::string_view cell) { return SpelledNumber(cell).has_value(); };
  const bool plausible = gaps > 0 && std::cmp_equal(std::ranges::count(units, separator), gaps) &&
                         std::ranges::count(layout.names, "") == 0 &&
                         std::ranges::none_of(SplitCells(units, layout.dialect, most), is_number);
  if (layout.names.size() != gaps + 1 || !(marked || plausible)) return std::nullopt;
  const auto texts = VizierTextColumns(top.comments);
  for (const std::string& name : layout.names) layout.declared_text.push_back(texts.contains(name));
  return layout;
}

absl::Status RefuseSecondVizierTable(std::string_view file, const TextLayout& layout) {
  const size_t at = layout.body.find("\n#Table\t");
  if (at == std::string_view::npos) return absl::OkStatus();
  return BadInput(file, ":",
                  layout.first_line + 1 + std::ranges::count(layout.body.substr(0, at), '\n'),
                  ": a second table starts here. Download one at a time");
}

// Names, then for each a type: N for numbers or S for text, perhaps after a width. Some writers
// also have D for dates and M for months.
std::optional<TextLayout> RdbLayout(const Preamble& top, size_t most) {
  Lines lines = top.rest;
  const std::string_view line = lines.Next();
  TextLayout layout = SeparatedLayout(top.names, '\t', lines, most);
  const auto types = SplitCells(line, layout.dialect, most);
  const auto row = SplitCells(lines.Next(), layout.dialect, most);
  if (types.size() != layout.names.size()) return std::nullopt;
  // N and S could be data, such as hemispheres: it takes a number below an N to tell.
  bool proven = false;
  for (size_t i = 0; i < types.size(); ++i) {
    const size_t width = types[i].find_first_not_of("0123456789");
    if (types[i].empty() || width != types[i].size() - 1) return std::nullopt;
    const char type = absl::ascii_toupper(types[i].back());
    if (!absl::StrContains("NSDM", type)) return std::nullopt;
    const std::string_view below = i < row.size() ? row[i] : "";
    proven =
        proven || (type == 'N' && (below.empty() ? width > 0 : SpelledNumber(below).has_value()));
    layout.declared_text.push_back(type != 'N');
  }
  if (!proven) return std::nullopt;
  return layout;
}

}  // namespace

absl::StatusOr<std::optional<TextLayout>> FindCatalogLayout(std::string_view file,
                                                            std::string_view text,
                                                            const TableLimits& limits) {
  const Preamble top = ReadPreamble(text);
  std::optional<TextLayout> layout;
  if (Stripped(top.comments).starts_with("# %ECSV")) {
    ASSIGN_OR_RETURN(layout, EcsvLayout(file, top));
  } else if (layout = VizierLayout(top, limits.columns + 1); layout) {
    RETURN_IF_ERROR(RefuseSecondVizierTable(file, *layout));
  } else if (layout = RdbLayout(top, limits.columns + 1); !layout) {
    return FindFixedWidthLayout(file, text, limits);
  }
  RETURN_IF_ERROR(RefuseRowsLikeComments(file, *layout));
  return layout;
}

}  // namespace steelyard
