// The half of Binder that resolves names: parameters, definitions and columns.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/dates.h"
#include "core/base/encoding.h"
#include "core/base/spelling.h"
#include "core/base/text.h"
#include "core/formula/graph/members.h"
#include "core/formula/language/binder.h"

namespace steelyard {
namespace {

std::optional<double> NamedConstant(std::string_view name) {
  if (name == "pi") return std::numbers::pi;
  if (name == "inf") return kInfinity;
  return std::nullopt;
}

// The digits of a number that is written as a whole one. Empty for anything else.
std::string DigitsOf(const Formula& formula, const Syntax& part) {
  if (part.kind == Syntax::Kind::kOperator && part.text == "-" && part.children.size() == 1) {
    const std::string digits = DigitsOf(formula, part.children.front());
    return digits.empty() ? "" : "-" + digits;
  }
  if (part.kind != Syntax::Kind::kNumber) return "";
  const std::string_view rest = std::string_view(formula.text).substr(part.offset);
  const size_t length = rest.find_first_not_of("0123456789");
  return rest.find_first_of(".eE") == length && length < rest.size()
             ? ""
             : std::string(rest.substr(0, length));
}

// Whether only its digits say which identifier it is: it has a leading zero, or is too long for a
// double.
bool NeedsDigits(const std::string& digits) {
  const std::optional<double> number = NumberIn(digits);
  return number && (std::abs(*number) >= 0x1p53 || (digits.size() > 1 && digits[0] == '0'));
}

}  // namespace

std::vector<std::string> Binder::ScopeNames() const {
  std::vector<std::string> names;
  const auto add = [&](const auto& entries) {
    for (const auto& entry : entries) names.push_back(entry.first);
  };
  add(scope_.parameters);
  add(scope_.families);
  add(scope_.definitions);
  add(scope_.barred);
  return names;
}

// Spreadsheets and FITS change the case of headers, so case may differ where that leaves no doubt.
std::optional<size_t> Binder::FindColumn(const std::string& name) const {
  if (table_ == nullptr) return std::nullopt;
  if (const Column* exact = table_->Find(name)) return exact - table_->columns.data();
  const auto alike = [&](const std::string& other) { return absl::EqualsIgnoreCase(name, other); };
  if (NamedConstant(name) || std::ranges::count_if(table_->columns, alike, &Column::name) != 1 ||
      std::ranges::any_of(ScopeNames(), alike)) {
    return std::nullopt;
  }
  return std::ranges::find_if(table_->columns, alike, &Column::name) - table_->columns.begin();
}

const Binder::Local* Binder::FindLocal(const std::string& name) const {
  const auto found = std::ranges::find(locals_.rbegin(), locals_.rend(), name, &Local::name);
  return found == locals_.rend() ? nullptr : &*found;
}

std::optional<size_t> Binder::TextColumn(const Syntax& part) const {
  if (part.kind == Syntax::Kind::kName && FindLocal(part.text) != nullptr)
    return FindLocal(part.text)->text_column;
  const Syntax* name = &part;
  for (size_t steps = 0; name->kind == Syntax::Kind::kName && steps <= scope_.definitions.size();
       ++steps) {
    const auto definition = scope_.definitions.find(name->text);
    const std::optional<size_t> column = FindColumn(name->text);
    if (column) {
      const bool sole_meaning =
          definition == scope_.definitions.end() && !scope_.parameters.contains(name->text);
      return sole_meaning && table_->columns[*column].has_text() ? column : std::nullopt;
    }
    if (definition == scope_.definitions.end()) break;
    name = &definition->second.root;
  }
  return std::nullopt;
}

NodeId Binder::NodeOf(const Variable& variable) {
  return variable.index ? graph_.Leaf(Op::kParameter, *variable.index)
                        : graph_.Constant(variable.value);
}

absl::Status Binder::UnknownName(const Formula& formula, const Syntax& name) const {
  constexpr size_t kMostListed = 12;
  if (scope_.functions.contains(name.text))
    return formula.Error(name, Cat(Quoted(name.text), " is a function: write ",
                                   scope_.functions.at(name.text).signature.text));
  if (table_ != nullptr && !std::ranges::all_of(name.text, absl::ascii_isascii)) {
    for (const Column& column : table_->columns) {
      if (!column.garbled || !HasStrayBytes(column.name)) continue;
      return formula.Error(
          name, Cat("unknown name ", Quoted(name.text), ", but table ", Quoted(table_name_),
                    " has a column ", Quoted(column.name), ", ", kNotUtf8));
    }
  }
  std::vector<std::string> columns =
      table_ == nullptr ? std::vector<std::string>() : table_->names();
  std::vector<std::string> known = ScopeNames();
  known.insert(known.begin(), columns.begin(), columns.end());
  for (const Local& local : locals_) known.push_back(local.name);
  const std::string suggestion = Suggestion(name.text, known);
  if (table_ == nullptr)
    return formula.Error(name, Cat("unknown name ", Quoted(name.text), suggestion));

  const bool more = columns.size() > kMostListed;
  columns.resize(std::min(columns.size(), kMostListed));
  std::ranges::transform(columns, columns.begin(), Quoted);
  return formula.Error(
      name, Cat("unknown name ", Quoted(name.text),
                ": no parameter, definition or column of table ", Quoted(table_name_), " (",
                absl::StrJoin(columns, ", "), more ? ", ...)" : ")", suggestion));
}

absl::StatusOr<NodeId> Binder::BindName(const Formula& formula, const Syntax& name) {
  const std::string& text = name.text;
  if (const Local* local = FindLocal(text))
    return local->text_column ? BindNumbers(formula, name, *local->text_column) : local->node;
  const std::optional<double> constant = NamedConstant(text);
  if (bindings_ != nullptr) {
    const auto bound = std::ranges::find(*bindings_, text, &Bindings::value_type::first);
    if (bound != bindings_->end()) return bound->second;
    return constant ? absl::StatusOr<NodeId>(graph_.Constant(*constant))
                    : UnknownName(formula, name);
  }

  const std::optional<size_t> column = FindColumn(text);
  std::vector<std::string> meanings;
  if (scope_.parameters.contains(text) || scope_.families.contains(text) ||
      scope_.barred.contains(text)) {
    meanings.emplace_back("a parameter");
  }
  if (scope_.definitions.contains(text)) meanings.emplace_back("a definition");
  if (column) meanings.push_back(Cat("a column of table ", Quoted(table_name_)));
  if (constant) meanings.emplace_back("a constant");
  if (meanings.empty()) return UnknownName(formula, name);
  if (meanings.size() > 1) {
    return formula.Error(
        name, Cat(Quoted(text), " is both ", meanings[0], " and ", meanings[1], "; rename one"));
  }

  if (constant) return graph_.Constant(*constant);
  if (column) return BindNumbers(formula, name, *column);
  if (const auto barred = scope_.barred.find(text); barred != scope_.barred.end()) {
    return formula.Error(name, Cat("parameter ", Quoted(text), " ", barred->second));
  }
  if (scope_.families.contains(text)) {
    return formula.Error(
        name, Cat(Quoted(text), " has a value for each group: write ", text, "[column]"));
  }
  if (scope_.definitions.contains(text)) return BindDefinition(formula, name);
  return NodeOf(scope_.parameters.find(text)->second);
}

absl::StatusOr<NodeId> Binder::BindNumbers(const Formula& formula, const Syntax& name,
                                           size_t column) {
  const Column& cells = table_->columns[column];
  if (cells.garbled && HasStrayBytes(cells.name))
    return formula.Error(name, Cat("the column's name is ", Quoted(cells.name), ", ", kNotUtf8));
  if (cells.has_text() &&
      std::ranges::all_of(cells.numbers, [](double x) { return std::isnan(x); })) {
    return formula.Error(name, Cat("column ", Quoted(cells.name), " holds text, not numbers: ",
                                   table_->Locate(0), " has ", Quoted(cells.Cell(0))));
  }
  return graph_.Leaf(Op::kColumn, column);
}

absl::StatusOr<NodeId> Binder::BindDate(const Formula& formula, const Syntax& name) {
  if (name.kind == Syntax::Kind::kString) {
    if (const std::optional<double> date = ModifiedJulianDate(name.text))
      return graph_.Constant(*date);
    return formula.Error(name, "expected a date such as '2024-01-09T18:30'");
  }
  if (const std::optional<size_t> column = TextColumn(name)) return graph_.Leaf(Op::kDate, *column);
  ASSIGN_OR_RETURN(const NodeId numbers, Bind(formula, name));
  if (graph_[numbers].op != Op::kColumn)
    return formula.Error(name, "expected a column of dates, or a date in quotes");
  return graph_.Leaf(Op::kDate, graph_[numbers].index);
}

absl::StatusOr<NodeId> Binder::BindDefinition(const Formula& formula, const Syntax& name) {
  if (const auto bound = bound_definitions_.find(name.text); bound != bound_definitions_.end()) {
    return bound->second;
  }
  if (!open_definitions_.insert(name.text).second) {
    return formula.Error(name, Cat(Quoted(name.text), " is defined in terms of itself"));
  }
  // A definition means the same wherever it is used.
  const std::vector<Local> of_user = std::exchange(locals_, {});
  const absl::StatusOr<NodeId> node = Bind(scope_.definitions.find(name.text)->second);
  locals_ = of_user;
  open_definitions_.erase(name.text);
  if (node.ok()) bound_definitions_[name.text] = *node;
  return node;
}

// A misspelt string is no error, since the table of another night or survey may hold it.
void Binder::RemarkOnAbsence(const Formula& formula, const Column& column,
                             const std::string& text) const {
  if (scope_.remarks == nullptr || text.empty()) return;
  const std::string* const nearest = Nearest(text, column.labels);
  scope_.remarks->Add(Cat(formula.place, ": no row of table ", Quoted(table_name_), " has ",
                          Quoted(text), " in column ", Quoted(column.name),
                          nearest == nullptr ? ", which holds numbers"
                                             : Cat("; the nearest value is ", Quoted(*nearest))));
}

absl::StatusOr<NodeId> Binder::BindTextMatch(const Formula& formula, const Syntax& name,
                                             const std::string& text) {
  if (const std::optional<size_t> column = TextColumn(name)) {
    const std::vector<std::string>& labels = table_->columns[*column].labels;
    const double code = std::ranges::find(labels, text) - labels.begin();
    if (code == labels.size()) RemarkOnAbsence(formula, table_->columns[*column], text);
    return graph_.Apply(Op::kEqual, {graph_.Leaf(Op::kCode, *column), graph_.Constant(code)});
  }
  // A column of names can happen to hold only numbers in one file.
  ASSIGN_OR_RETURN(const NodeId numbers, Bind(formula, name));
  if (graph_[numbers].op != Op::kColumn)
    return formula.Error(name, "only a column can be compared with text");
  const Column& column = table_->columns[graph_[numbers].index];
  if (std::ranges::count(column.numbers, NumberIn(text).value_or(kNaN)) == 0)
    RemarkOnAbsence(formula, column, text);
  return graph_.Apply(Op::kEqual, {numbers, graph_.Constant(NumberIn(text).value_or(kNaN))});
}

absl::StatusOr<std::optional<NodeId>> Binder::BindIdentity(const Formula& formula,
                                                           const Syntax& left,
                                                           const Syntax& right) {
  if (left.kind == Syntax::Kind::kString) return BindTextMatch(formula, right, left.text);
  if (right.kind == Syntax::Kind::kString) return BindTextMatch(formula, left, right.text);
  const std::optional<size_t> first = TextColumn(left);
  const std::optional<size_t> second = TextColumn(right);
  if (!first) return second ? BindIdentity(formula, right, left) : std::nullopt;
  const Column& column = table_->columns[*first];

  if (second) {
    // Gives each label the place of its level. An empty cell equals nothing.
    std::map<std::string, double> places = {{"", kNaN}};
    const auto place_of_level = [&](size_t index) {
      std::vector<NodeId> choices = {graph_.Leaf(Op::kCode, index)};
      for (const std::string& level : table_->columns[index].LevelsOfLabels()) {
        choices.push_back(graph_.Constant(places.emplace(level, places.size()).first->second));
      }
      return graph_.Apply(Op::kLookup, choices);
    };
    return graph_.Apply(Op::kEqual, {place_of_level(*first), place_of_level(*second)});
  }

  if (!column.has_identifiers) return std::nullopt;
  const std::string digits = DigitsOf(formula, right);
  if (NeedsDigits(digits)) return BindTextMatch(formula, left, digits);
  ASSIGN_OR_RETURN(const NodeId other, Bind(formula, right));
  if (!graph_.AsConstant(other)) return std::nullopt;
  std::vector<std::string> alike;
  for (const std::string& label : column.labels) {
    if (alike.size() < 2 && NumberIn(label) == graph_[other].value) alike.push_back(label);
  }
  if (alike.size() < 2) return std::nullopt;
  return formula.Error(
      right, Cat("as a number, this is both ", Quoted(alike[0]), " and ", Quoted(alike[1]),
                 " of column ", Quoted(column.name), "; write the one that you mean in quotes"));
}

absl::StatusOr<NodeId> Binder::BindMember(const Formula& formula, const Syntax& index) {
  const auto found = scope_.families.find(index.text);
  if (found == scope_.families.end()) {
    RETURN_IF_ERROR(BindName(formula, index).status());
    return formula.Error(
        index, Cat(Quoted(index.text), " takes no index: it is not a parameter with `by`"));
  }
  const Family& family = found->second;
  const Syntax& key = index.children.front();

  // One member, as in offset['PS1'], offset[15] or offset[PS1].
  const bool bare_level = key.kind == Syntax::Kind::kName && !FindColumn(key.text) &&
                          FindLocal(key.text) == nullptr &&
                          !scope_.definitions.contains(key.text) && family.levels->Find(key.text);
  if (bare_level || key.kind == Syntax::Kind::kString || key.kind == Syntax::Kind::kNumber) {
    const std::string digits = DigitsOf(formula, key);
    const bool by_number = key.kind == Syntax::Kind::kNumber && !NeedsDigits(digits);
    const std::string level = by_number        ? FormatNumber(key.number)
                              : digits.empty() ? key.text
                                               : digits;
    std::optional<size_t> place = family.levels->Find(level);
    if (!place && by_number) place = family.levels->Find(key.number);
    if (place) return NodeOf(family.members[*place]);
    if (!std::isnan(family.otherwise)) return graph_.Constant(family.otherwise);
    return formula.Error(key, Cat(Quoted(index.text), " has no member ", Quoted(level)));
  }

  ASSIGN_OR_RETURN(const NodeId place, BindPlace(formula, key, family.levels));
  const auto [entry, is_new] = picked_.try_emplace({&family, place});
  if (is_new) entry->second = Pick(family, place);
  return entry->second;
}

// Each row's place among the levels, or NaN.
absl::StatusOr<NodeId> Binder::BindPlace(const Formula& formula, const Syntax& key,
                                         const std::shared_ptr<const LevelSet>& levels) {
  if (const std::optional<size_t> column = TextColumn(key)) {
    const auto [entry, is_new] = places_of_labels_.try_emplace({levels.get(), *column});
    if (!is_new) return entry->second;
    std::vector<double> places;
    for (const std::string& level : table_->columns[*column].LevelsOfLabels()) {
      const std::optional<size_t> place = levels->Find(level);
      places.push_back(place ? static_cast<double>(*place) : kNaN);
    }
    return entry->second = EntryAt(graph_, graph_.Leaf(Op::kCode, *column), std::move(places));
  }
  ASSIGN_OR_RETURN(const NodeId value, Bind(formula, key));
  if (graph_[value].varies_by_point())
    return formula.Error(key, "an index may not depend on a parameter");
  return graph_.Insert({.op = Op::kRoutine, .arguments = {value}, .routine = levels});
}

NodeId Binder::Pick(const Family& family, NodeId place) {
  const std::vector<Variable>& members = family.members;
  const auto is_free = [](const Variable& member) { return member.index.has_value(); };
  const size_t free = std::ranges::count_if(members, is_free);
  if (free > 0 && members.size() <= kMostScalarMembers) {
    std::vector<NodeId> choices = {place};
    for (const Variable& member : members) choices.push_back(NodeOf(member));
    return graph_.Apply(Op::kLookup, choices);
  }
  const size_t first = free == 0 ? 0 : std::ranges::find_if(members, is_free)->index.value_or(0);
  if (free > 0 && free == members.size()) return MemberAt(graph_, place, first, free);
  std::vector<double> values;
  std::vector<double> positions;
  for (const auto& [index, value] : members) {
    values.push_back(value);
    positions.push_back(index ? static_cast<double>(*index - first) : kNaN);
  }
  const NodeId fixed = EntryAt(graph_, place, std::move(values), family.otherwise);
  if (free == 0) return fixed;
  const NodeId position = EntryAt(graph_, place, std::move(positions));
  return graph_.Apply(Op::kIf, {graph_.Apply(Op::kIsFinite, {position}),
                                MemberAt(graph_, position, first, free), fixed});
}

}  // namespace steelyard
