// Cuts text into records, and records into cells. A record is a line, or several if a quoted cell
// holds line breaks. Quotes follow RFC 4180, with any separator.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace steelyard {

struct Dialect {
  // A space stands for any run of spaces and tabs.
  char separator = ' ';
  char decimal_mark = '.';
  // True for a format that declares its columns. There, a `#` within a line is text, and a line of
  // separators is a row of empty cells.
  bool strict = false;
};

// True for '-', '.' and the digits, and for '/', which lies among them.
constexpr bool MayStartNumber(char c) { return c >= '-' && c <= '9'; }

struct Record {
  // Without its line end or the blanks around it.
  std::string_view text;
  // Where it starts.
  size_t line = 0;

  // A line behind `#`, or the fence of a Markdown code block.
  bool is_comment() const;
  // Holds nothing but separators.
  bool is_blank(Dialect dialect) const;
  // Is neither a comment nor blank.
  bool has_cells(Dialect dialect) const {
    // The first character is tested first, since most rows start with a number.
    return (!text.empty() && MayStartNumber(text[0])) || !(is_blank(dialect) || is_comment());
  }
};

class RecordReader {
 public:
  RecordReader(std::string_view text, Dialect dialect, size_t first_line = 1)
      : rest_(text), dialect_(dialect), line_(first_line), quote_free_(text.begin()) {}

  bool done() const { return rest_.empty(); }
  Record Next();

  // What has not been read, and the line where it starts.
  std::string_view rest() const { return rest_; }
  size_t line() const { return line_; }

 private:
  std::string_view rest_;
  Dialect dialect_;
  size_t line_;
  // No quote lies between the start of `rest_` and here.
  const char* quote_free_;
};

// The lines of a text, each as it stands but for its line end.
class Lines {
 public:
  explicit Lines(std::string_view text, size_t first = 1) : text_(text), number_(first) {}

  bool done() const { return text_.empty(); }
  // Empty once it is done.
  std::string_view Next();

  // What has not been read, and the number of its first line.
  std::string_view text() const { return text_; }
  size_t number() const { return number_; }

 private:
  std::string_view text_;
  size_t number_;
};

// Without the white space around it.
std::string_view Stripped(std::string_view text);

// A `#` after a blank starts a comment, unless it may be part of a cell of text.
class CellReader {
 public:
  CellReader(std::string_view record, Dialect dialect)
      : next_(record.begin()), end_(record.end()), dialect_(dialect), done_(record.empty()) {}

  bool done() const { return done_; }

  // The quick way through a plain number. If the next cell is anything else, such as an
  // identifier, takes nothing.
  bool TakeNumber(double& value);
  // The same for a run of cells, each into `row` of its column. Returns how many it took.
  size_t TakeNumbers(std::span<double* const> columns, size_t row);

  // The next cell as it is written, with any quotes.
  std::string_view Take();

  // A quote was never closed, or was followed by more than a separator.
  bool bad_quote() const { return bad_quote_; }

 private:
  const char* SkipBlanks(const char* position) const;
  // If a cell can end at `position`, moves on to the one after it.
  bool EndCell(const char* position);

  const char* next_;
  const char* end_;
  Dialect dialect_;
  bool done_;
  bool bad_quote_ = false;
};

// A cell without its outer quotes.
std::string_view Unquoted(std::string_view cell);

// The text that a cell stands for, in UTF-8.
std::string CellText(std::string_view cell);

// The first cells of a record, as they are written.
std::vector<std::string_view> SplitCells(std::string_view record, Dialect dialect, size_t most);

}  // namespace steelyard
