#include "core/io/tables/text/text_layout.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/column_names.h"
#include "core/io/tables/text/catalogs.h"
#include "core/io/tables/text/prose.h"
#include "core/io/tables/text/snana.h"

namespace steelyard {
namespace {

// A layout is judged from this much of a file, comments apart.
constexpr size_t kSampleRecords = 200;
constexpr size_t kSampleBytes = size_t{1} << 20;
// However long the lines are, these are sampled: a title, a header and two rows.
constexpr size_t kLeastSampleRecords = 4;
// A header behind `#` is among this many comments before the first row.
constexpr size_t kHeaderComments = 50;

using Cells = std::vector<std::string_view>;

struct SampleRow {
  Record record;
  Cells cells;
  bool after_blank = false;
};

bool HoldsNumber(std::string_view cell) {
  return SpelledNumber(Unquoted(cell), '.') || SpelledNumber(Unquoted(cell), ',');
}

bool HoldsText(std::string_view cell) {
  return !HoldsNumber(cell) && !IsMissingMark(Unquoted(cell));
}

// A name has a letter. Mistyped or qualified numbers, such as 1.2.3 and <0.5, have none.
bool LooksLikeName(std::string_view cell) {
  return HoldsText(cell) && std::ranges::any_of(cell, [](char c) {
           return absl::ascii_isalpha(c) || (c & 0x80) != 0;
         });
}

// A rule of dashes, or units in brackets.
bool IsDecoration(const Cells& cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) {
    cell = Unquoted(cell);
    return cell.find_first_not_of("-=") == std::string_view::npos ||
           (cell.starts_with('[') && cell.ends_with(']')) ||
           (cell.starts_with('(') && cell.ends_with(')'));
  });
}

// The top of a file, as one separator would cut it.
class Sample {
 public:
  Sample(std::string_view text, size_t first_line, char separator, const Reading& reading)
      : text_(text),
        first_line_(first_line),
        dialect_{.separator = separator},
        refuses_prose_(reading.edition != Edition::kFirst) {
    ReadRows(reading.limits.columns);
    if (rows_.empty()) return;
    FindWidth();
    ClassifyColumns();
    while (first_data_ < rows_.size() && !IsData(rows_[first_data_])) ++first_data_;
    ChooseDecimalMark();
  }

  bool empty() const { return rows_.empty(); }
  size_t width() const { return width_; }
  bool all_numbers() const { return all_numbers_; }
  size_t number_columns() const { return std::ranges::count(numeric_, true); }

  absl::StatusOr<TextLayout> Layout(std::string_view file,
                                    std::span<const std::string> names) const {
    const auto commented = NamesInComments(file);
    ASSIGN_OR_RETURN(const std::optional<size_t> header, FindHeader(file, names.empty()));
    TextLayout layout = {.dialect = dialect_, .quotes_mark_text = HasUnquotedNumber()};
    size_t first_row = 0;
    // Where the names can come from elsewhere, a row with a number in it is data.
    if (header && ((names.empty() && !commented.ok()) ||
                   CountNumeric(rows_[*header].cells, HoldsNumber) == 0)) {
      layout.header = rows_[*header].record.text;
      for (const std::string_view cell : rows_[*header].cells)
        layout.names.push_back(CellText(cell));
      first_row = *header + 1;
      while (first_row < first_data_ && IsDecoration(rows_[first_row].cells)) ++first_row;
    } else {
      while (first_row < first_data_ && IsTitle(rows_[first_row])) ++first_row;
      if (names.empty()) {
        ASSIGN_OR_RETURN(layout.names, commented);
      }
    }
    if (!names.empty()) {
      if (names.size() > width_ || names.size() < filled_width_) {
        return BadInput(file, ": has ", width_, " columns, but `names` has ", names.size());
      }
      layout.names.assign(names.begin(), names.end());
    }
    layout.names.resize(std::max(width_, layout.names.size()));
    if (first_row < rows_.size()) {
      layout.body = {rows_[first_row].record.text.begin(), text_.end()};
      layout.first_line = rows_[first_row].record.line;
    }
    return layout;
  }

  bool RowsFit(const TextLayout& layout) const {
    return std::ranges::all_of(rows_, [&](const SampleRow& row) {
      return row.record.line < layout.first_line || row.cells.size() == layout.names.size();
    });
  }

 private:
  void ReadRows(size_t most_columns) {
    size_t bytes = 0;
    bool after_blank = false;
    RecordReader reader(text_, dialect_, first_line_);
    while (!reader.done() && rows_.size() < kSampleRecords &&
           (bytes < kSampleBytes || rows_.size() < kLeastSampleRecords)) {
      const Record record = reader.Next();
      if (record.is_blank(dialect_)) {
        after_blank = true;
      } else if (!record.is_comment()) {
        rows_.push_back({record, SplitCells(record.text, dialect_, most_columns + 1),
                         std::exchange(after_blank, false)});
        bytes += record.text.size();
      }
    }
  }

  // The commonest number of cells. Later rows weigh more, since titles come first.
  void FindWidth() {
    std::map<size_t, size_t> votes;
    for (size_t i = 0; i < rows_.size(); ++i) votes[rows_[i].cells.size()] += i + 1;
    width_ = std::ranges::max_element(votes, {}, [](auto vote) { return vote.second; })->first;
  }

  // Judges by the later half of the full rows, which is clear of titles and headers.
  void ClassifyColumns() {
    std::vector<const Cells*> full;
    for (const SampleRow& row : rows_) {
      if (row.cells.size() == width_) full.push_back(&row.cells);
    }
    for (size_t column = 0; column < width_; ++column) {
      size_t numbers = 0;
      size_t texts = 0;
      for (const Cells* cells : std::span(full).subspan(full.size() / 2)) {
        numbers += HoldsNumber((*cells)[column]) ? 1 : 0;
        texts += HoldsText((*cells)[column]) ? 1 : 0;
      }
      numeric_.push_back(numbers > 0 && numbers >= texts);
      all_numbers_ = all_numbers_ && texts == 0;
      if (numbers + texts > 0) filled_width_ = column + 1;
    }
  }

  // How many of a row's cells pass a test, in the columns of numbers.
  size_t CountNumeric(const Cells& cells, bool (*test)(std::string_view)) const {
    size_t count = 0;
    for (size_t i = 0; i < std::min(width_, cells.size()); ++i) {
      count += numeric_[i] && test(cells[i]) ? 1 : 0;
    }
    return count;
  }

  // A row of data is wide enough, and has more numbers than names in the columns of numbers.
  bool IsData(const SampleRow& row) const {
    const size_t numbers = CountNumeric(row.cells, HoldsNumber);
    const size_t texts = CountNumeric(row.cells, HoldsText);
    return row.cells.size() >= filled_width_ && numbers > 0 &&
           (texts == 0 || (numbers > texts && HasHeaderAbove(row)));
  }

  bool HasHeaderAbove(const SampleRow& row) const {
    return std::any_of(rows_.data(), &row, [&](const SampleRow& above) { return IsHeader(above); });
  }

  bool HasUnquotedNumber() const {
    return std::ranges::any_of(std::span(rows_).subspan(first_data_), [](const SampleRow& row) {
      return std::ranges::any_of(row.cells,
                                 [](auto c) { return c == Unquoted(c) && HoldsNumber(c); });
    });
  }

  // A damaged first row must reach the parser, which names it.
  static bool IsTitle(const SampleRow& row) {
    return std::ranges::count_if(row.cells, LooksLikeName) >
           std::ranges::count_if(row.cells, HoldsNumber);
  }

  // The first column may go unnamed: pandas and R write their index so.
  bool IsHeader(const SampleRow& row) const {
    const Cells& cells = row.cells;
    if (cells.size() < filled_width_ || IsDecoration(cells)) return false;
    if (dialect_.separator == ' ' && cells.size() != width_) return false;
    if (dialect_.separator == ' ' && refuses_prose_ && IsSentence(row.record.text)) return false;
    const size_t named = std::ranges::count_if(cells, [](auto c) { return !Unquoted(c).empty(); });
    // A spreadsheet pads a title with empty cells.
    const bool mostly_empty = named * 2 <= filled_width_;
    if (mostly_empty && !Unquoted(cells.front()).empty()) return false;
    return number_columns() == 0 || CountNumeric(cells, LooksLikeName) > 0;
  }

  // The header is in the last paragraph above the data that has a row of names.
  absl::StatusOr<std::optional<size_t>> FindHeader(std::string_view file, bool needed) const {
    if (number_columns() == 0 && !needed) return std::nullopt;
    std::vector<size_t> found;
    bool new_paragraph = false;
    for (size_t i = 0; i < first_data_; ++i) {
      new_paragraph = new_paragraph || rows_[i].after_blank;
      if (!IsHeader(rows_[i])) continue;
      if (number_columns() == 0) return i;
      if (std::exchange(new_paragraph, false)) found.clear();
      // A row that mixes names and numbers, below a header, is data with a bad cell.
      if (found.empty() || CountNumeric(rows_[i].cells, HoldsNumber) == 0) found.push_back(i);
    }
    if (found.empty()) return std::nullopt;
    // A line of export details, or of names for groups of columns, has fewer names than the header.
    const auto distinct = [&](size_t i) {
      std::set<std::string_view> names;
      for (const std::string_view cell : rows_[i].cells) {
        if (HoldsText(cell)) names.insert(cell);
      }
      return names.size();
    };
    while (found.size() > 1 && distinct(found[0]) < distinct(found[1])) found.erase(found.begin());
    if (found.size() > 1 && width_ > 1) {
      return BadInput(file, ":", rows_[found[0]].record.line, ": this line and line ",
                      rows_[found[1]].record.line, " both look like a header; put # before the ",
                      "one that holds a title or units");
    }
    return found[0];
  }

  // CosmoMC's supernova tables pad their rows with zeros, and stop one short of the header.
  // Elsewhere a spare name is likelier to be a name of two words, which would shift the rest.
  bool EndsInPadding() const {
    return std::all_of(rows_.begin() + first_data_, rows_.end(),
                       [](const SampleRow& row) { return SpelledNumber(row.cells.back()) == 0.0; });
  }

  std::optional<Cells> NamesIn(std::string_view comment) const {
    for (const char separator : {dialect_.separator, ',', ' '}) {
      Cells cells = SplitCells(comment, {.separator = separator}, width_ + 2);
      if (cells.size() == width_ + 1 && cells.front().ends_with(':')) cells.erase(cells.begin());
      if (cells.size() == width_ + 1 && EndsInPadding()) cells.pop_back();
      const bool cut_wrongly = separator == ' ' && !cells.empty() && cells.front().ends_with(',');
      if (cells.size() == width_ && !cut_wrongly && !IsDecoration(cells) &&
          std::ranges::none_of(cells, HoldsNumber)) {
        return cells;
      }
    }
    return std::nullopt;
  }

  // Looks up from the rows, past remarks and units. The first other line is the header or a piece
  // of one, and any line above it would fit only by chance.
  std::optional<Cells> HeaderAmong(std::span<const std::string_view> comments) const {
    bool past_prose = false;
    for (size_t i = comments.size(); i-- > 0;) {
      const bool prose = refuses_prose_ && MayBeProse(comments[i]);
      if (refuses_prose_ && (prose || IsSetting(comments[i]))) {
        past_prose = past_prose || prose;
        continue;
      }
      // Between two lines of prose, this is a third.
      if (past_prose && i > 0 && MayBeProse(comments[i - 1])) return std::nullopt;
      if (std::optional<Cells> names = NamesIn(comments[i])) return names;
      const Cells words = SplitCells(comments[i], {}, width_ + 2);
      const Cells cells = SplitCells(comments[i], dialect_, width_ + 2);
      const bool remark = IsDecoration(words) || IsDecoration(cells) ||
                          std::ranges::any_of(words, HoldsNumber) ||
                          std::ranges::any_of(cells, HoldsNumber);
      if (refuses_prose_ && !remark) return std::nullopt;
    }
    return std::nullopt;
  }

  absl::StatusOr<std::vector<std::string>> NamesInComments(std::string_view file) const {
    const size_t data_line = rows_[std::min(first_data_, rows_.size() - 1)].record.line;
    std::vector<std::string_view> comments;
    for (RecordReader reader(text_, dialect_, first_line_); reader.line() < data_line;) {
      const Record record = reader.Next();
      if (!record.is_comment() || record.line + kHeaderComments < data_line) continue;
      const std::string_view text = record.text;
      comments.push_back(text.substr(std::min(text.find_first_not_of("# \t"), text.size())));
    }
    const std::optional<Cells> last = HeaderAmong(comments);
    if (!last) {
      return BadInput(file, ":", data_line, ": the rows have ", width_, " columns, but no line ",
                      "above this one is plainly a header of ", width_,
                      " names; mend the header, or give `names`");
    }
    std::vector<std::string> names;
    for (const std::string_view cell : *last) names.push_back(CellText(cell));
    return names;
  }

  // 1,234 may mean either of two numbers, so it takes a cell such as 12,5 to settle on the comma.
  void ChooseDecimalMark() {
    if (dialect_.separator == ',' && text_.find('"') == std::string_view::npos) return;
    bool comma = false;
    for (const SampleRow& row : std::span(rows_).subspan(first_data_)) {
      for (const std::string_view quoted : row.cells) {
        const std::string_view cell = Unquoted(quoted);
        const bool with_point = SpelledNumber(cell, '.').has_value();
        const std::optional<double> with_comma = SpelledNumber(cell, ',');
        if (with_point && !with_comma) return;
        if (with_point || !with_comma) continue;
        const double size = std::abs(*with_comma);
        const bool three_decimals = cell.substr(cell.find(',') + 1).size() == 3;
        const bool may_mark_thousands = three_decimals && size >= 1 && size < 1000;
        comma = comma || !may_mark_thousands;
      }
    }
    if (comma) dialect_.decimal_mark = ',';
  }

  std::string_view text_;
  size_t first_line_;
  Dialect dialect_;
  bool refuses_prose_;
  std::vector<SampleRow> rows_;
  size_t width_ = 0;
  // Without the empty columns at the end.
  size_t filled_width_ = 0;
  std::vector<bool> numeric_;
  bool all_numbers_ = true;
  size_t first_data_ = 0;
};

absl::StatusOr<TextLayout> FindPlainLayout(std::string_view file, std::string_view text,
                                           std::span<const std::string> names,
                                           const Reading& reading) {
  std::string_view separators = "\t;,| ";
  RecordReader top(text, {});
  // Excel's way to name the separator.
  const std::string_view first = text.starts_with("sep=") ? top.Next().text : "";
  if (first.size() == 5) separators = first.substr(4);

  // The best reading has numbers, then a header that fits, then rows that fit, then no text, then
  // several columns. Of equals, the first wins. A file of one column is read as if by commas.
  absl::StatusOr<TextLayout> best = BadInput(file, ": the file is empty, or holds only comments");
  std::optional<std::array<bool, 5>> best_merit;
  for (const char separator : separators) {
    const Sample sample(top.rest(), top.line(), separator, reading);
    if (sample.empty() || (sample.width() == 1 && separator != ',' && separators.size() > 1))
      continue;
    absl::StatusOr<TextLayout> layout = sample.Layout(file, names);
    const bool numbers = sample.number_columns() > 0;
    const std::array<bool, 5> merit = {numbers, layout.ok(), layout.ok() && sample.RowsFit(*layout),
                                       sample.all_numbers(), sample.width() > 1};
    if (merit > best_merit) {
      best = std::move(layout);
      best_merit = merit;
    }
  }
  return best;
}

}  // namespace

absl::StatusOr<TextLayout> FindLayout(std::string_view file, std::string_view text,
                                      const Reading& reading) {
  const std::vector<std::string> names(reading.format.names().begin(),
                                       reading.format.names().end());
  const size_t most_columns = reading.limits.columns;
  std::optional<TextLayout> layout;
  if (reading.edition != Edition::kFirst) {
    ASSIGN_OR_RETURN(layout, FindCatalogLayout(file, text, reading.limits));
  }
  if (layout && !names.empty()) {
    if (names.size() != layout->names.size()) {
      return BadInput(file, ": has ", layout->names.size(), " columns, but `names` has ",
                      names.size());
    }
    layout->names = names;
  }
  if (!layout) layout = FindSnanaLayout(text, reading);
  if (!layout) {
    ASSIGN_OR_RETURN(layout, FindPlainLayout(file, text, names, reading));
  } else if (layout->keyed && !names.empty()) {
    return BadInput(file, ": names its columns in VARNAMES, so it takes no `names`");
  }
  if (text.starts_with(kChainFileMark) && names.empty()) {
    for (std::string& name : layout->names) name = DecodeChainName(name);
  }
  if (layout->names.empty()) return BadInput(file, ": the header names no column");
  if (layout->names.size() > most_columns) {
    return OverLimit(file, ": has more than ", most_columns, " columns");
  }
  return *std::move(layout);
}

}  // namespace steelyard
