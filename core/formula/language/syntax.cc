#include "core/formula/language/syntax.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

using Kind = Syntax::Kind;

enum Precedence : uint8_t { kLowest, kOr, kAnd, kNot, kComparison, kSum, kProduct, kSign, kPower };

struct Infix {
  std::string_view token;
  Precedence precedence;
};

// A token comes before any other that it begins with.
constexpr std::array<Infix, 14> kInfixes = {{
    {"or", kOr},
    {"and", kAnd},
    {"<=", kComparison},
    {">=", kComparison},
    {"==", kComparison},
    {"!=", kComparison},
    {"<", kComparison},
    {">", kComparison},
    {"+", kSum},
    {"-", kSum},
    {"**", kPower},
    {"*", kProduct},
    {"/", kProduct},
    {"^", kPower},
}};

// What to write for the operators of other languages. A token comes before any that it begins with.
constexpr std::array<std::array<std::string_view, 2>, 7> kForeignOperators = {{
    {"&&", "write 'and'"},
    {"&", "write bit_and(a, b) for the bits of a flag, or 'and' to join two tests"},
    {"|", "write 'or' to join two tests"},
    {"%", "write mod(a, b)"},
    {"!=", "expected a value before !="},
    {"!", "write 'not'"},
    {"~", "write 'not'"},
}};

bool IsContinuationByte(char c) { return (c & 0xC0) == 0x80; }

// How UTF-8 begins the spaces, dashes, quotes and signs that come with text pasted from a paper.
bool StartsTypographic(std::string_view text) {
  constexpr std::array<std::string_view, 9> kStarts = {"\u00A0",   "\u00B2",   "\u00B7",
                                                       "\u00D7",   "\u00F7",   "\uFEFF",
                                                       "\xE2\x80", "\xE2\x88", "\xE2\x89"};
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return text.starts_with(start); });
}

// Other characters past ASCII count as letters, so that names may be Greek.
bool StartsWithLetter(std::string_view text) {
  if (text.empty()) return false;
  return absl::ascii_isascii(text[0]) ? absl::ascii_isalnum(text[0]) || text[0] == '_'
                                      : !StartsTypographic(text);
}

// Precedence climbing, straight over the characters.
class Parser {
 public:
  Parser(const Formula& formula, size_t start)
      : formula_(formula), text_(formula.text), at_(start) {}

  absl::StatusOr<Syntax> ParseAll() {
    ASSIGN_OR_RETURN(Syntax root, Expression(kLowest));
    if (Peek() == '=') return formula_.Error(at_, "write == to compare");
    if (at_ < text_.size()) return Expected("an operator");
    return root;
  }

 private:
  // Skips white space, and shows the next character.
  char Peek() {
    while (at_ < text_.size() && absl::ascii_isspace(text_[at_])) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool Sees(std::string_view token) {
    Peek();
    return text_.substr(at_).starts_with(token) &&
           !(StartsWithLetter(token) && StartsWithLetter(text_.substr(at_ + token.size())));
  }

  bool Take(std::string_view token) {
    if (!Sees(token)) return false;
    at_ += token.size();
    return true;
  }

  absl::Status Expected(std::string_view what) {
    for (const auto& [token, advice] : kForeignOperators) {
      if (Sees(token)) return formula_.Error(at_, advice);
    }
    if (StartsTypographic(text_.substr(at_))) {
      return formula_.Error(at_,
                            "this is a typographic character, such as a no-break space or a long "
                            "dash: type it again in plain text");
    }
    return formula_.Error(
        at_, Cat("expected ", what, at_ < text_.size() ? "" : ", but the formula ends"));
  }

  absl::Status Adopt(Syntax& parent, absl::StatusOr<Syntax> child) const {
    RETURN_IF_ERROR(child.status());
    parent.depth = std::max(parent.depth, child->depth + 1);
    parent.children.push_back(*std::move(child));
    if (parent.depth <= kDeepestFormula) return absl::OkStatus();
    return formula_.Error(parent,
                          Cat("more than ", kDeepestFormula, " values in a chain of operations"));
  }

  // An expression inside brackets, a call or a sign.
  absl::StatusOr<Syntax> Nested(Precedence floor) { return Deeper(nesting_, floor); }

  absl::StatusOr<Syntax> Deeper(int& depth, Precedence floor) {
    if (depth == kDeepestNesting)
      return formula_.Error(at_, Cat("nested more than ", kDeepestNesting, " deep"));
    ++depth;
    absl::StatusOr<Syntax> inner = Expression(floor);
    --depth;
    return inner;
  }

  // Reads the operators that bind tighter than `floor`.
  absl::StatusOr<Syntax> Expression(Precedence floor) {
    ASSIGN_OR_RETURN(Syntax left, Prefixed());
    bool compared = false;
    while (true) {
      const auto infix =
          std::ranges::find_if(kInfixes, [&](const Infix& i) { return Sees(i.token); });
      if (infix == kInfixes.end() || infix->precedence <= floor) break;
      if (infix->precedence == kComparison && std::exchange(compared, true)) {
        return formula_.Error(at_, "comparisons do not chain: write a < b and b < c");
      }
      const bool power = infix->precedence == kPower;
      Syntax node{
          .kind = Kind::kOperator, .text = std::string(power ? "^" : infix->token), .offset = at_};
      at_ += infix->token.size();
      RETURN_IF_ERROR(Adopt(node, std::move(left)));
      RETURN_IF_ERROR(
          Adopt(node, power ? Deeper(exponents_, kSign) : Expression(infix->precedence)));
      left = std::move(node);
    }
    return left;
  }

  absl::StatusOr<Syntax> Prefixed() {
    if (Take("+")) return Nested(kSign);
    for (const Infix prefix : {Infix{"-", kSign}, Infix{"not", kNot}}) {
      Syntax node{.kind = Kind::kOperator, .text = std::string(prefix.token), .offset = at_};
      if (!Take(prefix.token)) continue;
      RETURN_IF_ERROR(Adopt(node, Nested(prefix.precedence)));
      return node;
    }
    return Primary();
  }

  absl::StatusOr<Syntax> Primary() {
    const char first = Peek();
    Syntax node{.offset = at_};
    if (absl::ascii_isdigit(first) || first == '.') return Number();
    if (first == '\'' || first == '"') return Quotation(Kind::kString);
    if (Take("(")) {
      ASSIGN_OR_RETURN(node, Nested(kLowest));
      if (!Take(")")) return Expected("')'");
    } else if (Take("[")) {
      node.kind = Kind::kList;
      RETURN_IF_ERROR(Items(node, "]"));
    } else {
      ASSIGN_OR_RETURN(node, Name());
      if (Take("(")) {
        node.kind = Kind::kCall;
        RETURN_IF_ERROR(Items(node, ")"));
      } else if (Take("[")) {
        node.kind = Kind::kIndex;
        RETURN_IF_ERROR(Adopt(node, Nested(kLowest)));
        if (!Take("]")) return Expected("']'");
      }
    }
    return node;
  }

  absl::Status Items(Syntax& parent, std::string_view closer) {
    while (!Take(closer)) {
      ASSIGN_OR_RETURN(Syntax item, Nested(kLowest));
      if (parent.kind == Kind::kCall && item.kind == Kind::kName && Take("=")) {
        item.kind = Kind::kKeyword;
        RETURN_IF_ERROR(Adopt(item, Nested(kLowest)));
      }
      RETURN_IF_ERROR(Adopt(parent, std::move(item)));
      if (!Take(",") && !Sees(closer)) return Expected(Cat("',' or '", closer, "'"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Syntax> Number() {
    Syntax node{.offset = at_};
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), node.number);
    if (error != std::errc()) return formula_.Error(node, "not a number that a double can hold");
    at_ = end - text_.data();
    return node;
  }

  absl::StatusOr<Syntax> Name() {
    if (Peek() == '`') return Quotation(Kind::kName);
    const size_t start = at_;
    while (StartsWithLetter(text_.substr(at_))) ++at_;
    if (at_ == start) return Expected("a number, a name or '('");
    return Syntax{.kind = Kind::kName,
                  .text = std::string(text_.substr(start, at_ - start)),
                  .offset = start};
  }

  absl::StatusOr<Syntax> Quotation(Kind kind) {
    const size_t start = at_;
    const size_t end = text_.find(text_[start], start + 1);
    if (end == std::string_view::npos) return formula_.Error(start, "this quote is never closed");
    at_ = end + 1;
    return Syntax{.kind = kind,
                  .text = std::string(text_.substr(start + 1, end - start - 1)),
                  .offset = start};
  }

  const Formula& formula_;
  std::string_view text_;
  size_t at_;
  int nesting_ = 0;
  // Exponents within exponents, which nest without brackets.
  int exponents_ = 0;
};

}  // namespace

absl::StatusOr<Formula> Formula::Parse(std::string text, std::string place, size_t start) {
  if (text.size() > kLongestFormula) {
    return OverLimit(place, ": a formula may be at most ", FormatBytes(kLongestFormula), " long");
  }
  Formula formula{.text = std::move(text), .place = std::move(place)};
  ASSIGN_OR_RETURN(formula.root, Parser(formula, start).ParseAll());
  return formula;
}

absl::Status Formula::Error(size_t offset, std::string_view message) const {
  // Show one line, and of a long line only the part around the caret.
  constexpr size_t kContext = 70;
  size_t begin = offset;
  while (begin > 0 && text[begin - 1] != '\n' &&
         (offset - begin < kContext || IsContinuationByte(text[begin]))) {
    --begin;
  }
  size_t end = offset;
  while (end < text.size() && text[end] != '\n' &&
         (end - offset < kContext || IsContinuationByte(text[end]))) {
    ++end;
  }
  std::string line = text.substr(begin, end - begin);
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  const size_t column =
      (offset - begin) - std::count_if(&text[begin], &text[offset], IsContinuationByte);
  return BadInput(place, ": ", message, "\n  ", line, "\n  ", std::string(column, ' '), "^");
}

}  // namespace steelyard
