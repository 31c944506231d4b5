#include "core/io/tables/text/records.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "core/base/status.h"
#include "core/io/cell_text.h"
#include "core/io/tables/cell_rules.h"

namespace steelyard {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool IsBlank(char c, Dialect dialect) {
  return c == ' ' || c == '\r' || (c == '\t' && dialect.separator != '\t');
}

bool IsSeparator(char c, Dialect dialect) {
  return dialect.separator == ' ' ? IsBlank(c, dialect) : c == dialect.separator;
}

std::string_view Trimmed(std::string_view text, Dialect dialect) {
  while (!text.empty() && IsBlank(text.front(), dialect)) text.remove_prefix(1);
  while (!text.empty() && IsBlank(text.back(), dialect)) text.remove_suffix(1);
  return text;
}

// A spreadsheet's errors start with `#` too, and a row that starts with one must not vanish.
bool StartsComment(std::string_view text) {
  constexpr std::array<std::string_view, 8> kErrors = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                                       "#NUM!", "#NAME?",  "#NULL!",  "#SPILL!"};
  return text.starts_with('#') &&
         std::ranges::none_of(kErrors, [&](auto error) { return text.starts_with(error); });
}

// Just past the quote that closes the one at `open`.
size_t EndOfQuote(std::string_view text, size_t open) {
  for (size_t at = text.find('"', open + 1); at != kNowhere; at = text.find('"', at + 2)) {
    if (at + 1 == text.size() || text[at + 1] != '"') return at + 1;
  }
  return kNowhere;
}

// The first line break outside quotes. A quote counts only at the start of a cell.
size_t EndOfQuotedRecord(std::string_view text, Dialect dialect) {
  bool cell_start = true;
  size_t at = 0;
  while (at < text.size() && text[at] != '\n') {
    if (cell_start && dialect.separator == ' ' && !dialect.strict &&
        StartsComment(text.substr(at))) {
      return text.find('\n', at);
    }
    const char c = text[at];
    at = cell_start && c == '"' ? EndOfQuote(text, at) : at + 1;
    cell_start = IsSeparator(c, dialect) || (cell_start && IsBlank(c, dialect));
  }
  return at;
}

}  // namespace

bool Record::is_comment() const { return StartsComment(text) || text.starts_with("```"); }

bool Record::is_blank(Dialect dialect) const {
  if (dialect.strict) return text.empty();
  return std::ranges::all_of(text,
                             [&](char c) { return c == dialect.separator || IsBlank(c, dialect); });
}

[[gnu::flatten]] Record RecordReader::Next() {
  // One search for quotes covers this many bytes past the line, so most lines need none.
  constexpr size_t kLookAhead = 4096;
  size_t end = rest_.find('\n');
  Record record = {Trimmed(rest_.substr(0, end), dialect_), line_++};
  if (quote_free_ < record.text.end()) {
    const std::string_view ahead = rest_.substr(0, record.text.end() - rest_.begin() + kLookAhead);
    quote_free_ = ahead.begin() + std::min(ahead.find('"'), ahead.size());
  }
  if (quote_free_ < record.text.end() && !record.is_comment()) {
    end = EndOfQuotedRecord(rest_, dialect_);
    record.text = Trimmed(rest_.substr(0, end), dialect_);
    line_ += std::ranges::count(record.text, '\n');
  }
  rest_.remove_prefix(end < rest_.size() ? end + 1 : rest_.size());
  return record;
}

std::string_view Lines::Next() {
  std::string_view line = text_.substr(0, text_.find('\n'));
  text_.remove_prefix(std::min(line.size() + 1, text_.size()));
  while (line.ends_with('\r')) line.remove_suffix(1);
  ++number_;
  return line;
}

std::string_view Stripped(std::string_view text) {
  const absl::string_view stripped = absl::StripAsciiWhitespace(ToAbsl(text));
  return {stripped.data(), stripped.size()};
}

inline const char* CellReader::SkipBlanks(const char* position) const {
  while (position != end_ && IsBlank(*position, dialect_)) ++position;
  return position;
}

inline bool CellReader::EndCell(const char* position) {
  const char* after = SkipBlanks(position);
  if (after == end_ ||
      (after != position && *after == '#' && !dialect_.strict && StartsComment({after, end_}))) {
    done_ = true;
  } else if (*after == dialect_.separator) {
    next_ = SkipBlanks(after + 1);
  } else if (dialect_.separator == ' ' && after != position) {
    next_ = after;
  } else {
    return false;
  }
  return true;
}

bool CellReader::TakeNumber(double& value) {
  if (next_ == end_ || dialect_.decimal_mark == dialect_.separator) return false;
  // Signs come at random in real data, so they are taken off here, where no branch is needed.
  const auto minus = static_cast<uint64_t>(*next_ == '-');
  const char* digits = next_ + minus;
  const fast_float::parse_options options(fast_float::chars_format::general, dialect_.decimal_mark);
  double size = 0;
  const char* stop = fast_float::from_chars_advanced(digits, end_, size, options).ptr;
  if (stop == digits || *digits == '-' || IsIdentifier({digits, stop}, size)) return false;
  value = std::bit_cast<double>(std::bit_cast<uint64_t>(size) | minus << 63);
  if (stop + 1 < end_ && *stop == dialect_.separator && stop[1] > '#') {
    next_ = stop + 1;  // Blanks, quotes and `#` all sort at or below `#`.
    return true;
  }
  return EndCell(stop);
}

[[gnu::flatten]] size_t CellReader::TakeNumbers(std::span<double* const> columns, size_t row) {
  CellReader cells = *this;  // A local copy stays in registers.
  size_t taken = 0;
  while (taken < columns.size() && !cells.done() && cells.TakeNumber(columns[taken][row])) ++taken;
  *this = cells;
  return taken;
}

std::string_view CellReader::Take() {
  const std::string_view rest(next_, end_);
  if (rest.starts_with('"')) {
    const size_t length = EndOfQuote(rest, 0);
    if (length != kNowhere && EndCell(next_ + length)) return rest.substr(0, length);
    bad_quote_ = true;
  }
  const char* stop = std::find_if(next_, end_, [&](char c) { return IsSeparator(c, dialect_); });
  std::string_view cell = Trimmed({next_, stop}, dialect_);
  if (const size_t hash = cell.find('#'); hash != kNowhere && !dialect_.strict) {
    const std::string_view before = Trimmed(cell.substr(0, hash), dialect_);
    if (SpelledNumber(before, dialect_.decimal_mark) && EndCell(before.end())) return before;
  }
  EndCell(stop);
  return cell;
}

std::string_view Unquoted(std::string_view cell) {
  const bool quoted = cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"');
  return quoted ? cell.substr(1, cell.size() - 2) : cell;
}

std::string CellText(std::string_view cell) {
  const std::string_view inner = Unquoted(cell);
  std::string text = ValidUtf8(UnguardFormula(inner));
  if (inner.size() != cell.size()) absl::StrReplaceAll({{"\"\"", "\""}}, &text);
  return text;
}

std::vector<std::string_view> SplitCells(std::string_view record, Dialect dialect, size_t most) {
  std::vector<std::string_view> cells;
  for (CellReader reader(Trimmed(record, dialect), dialect);
       !reader.done() && cells.size() < most;) {
    cells.push_back(reader.Take());
  }
  return cells;
}

}  // namespace steelyard
