#include "core/io/model_file/starter_model.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/io/tables/read_table.h"

namespace steelyard {
namespace {

// A column of numbers that vary.
struct Measure {
  const Column* column = nullptr;
  double mean = 0;
  double sd = 0;
  double min = kInfinity;
  bool has_gaps = false;
  // Row numbers, ids and flags make poor examples.
  bool whole = true;
};

Measure MeasureOf(const Column& column) {
  Measure measure = {.column = &column};
  double count = 0;
  double squares = 0;
  for (const double x : column.numbers) {
    if (!std::isfinite(x)) {
      measure.has_gaps = true;
      continue;
    }
    const double step = x - measure.mean;
    measure.mean += step / ++count;
    squares += step * (x - measure.mean);
    measure.min = std::min(measure.min, x);
    measure.whole = measure.whole && x == std::floor(x);
  }
  measure.sd = std::sqrt(squares / count);
  return measure;
}

// Whether `error` is named as the uncertainty of `value`, as in y_err, yERR, dy and e_y.
bool IsErrorOf(const Measure& error, const Measure& value) {
  const auto named = [&](std::string_view prefix, std::string_view suffix) {
    return absl::EqualsIgnoreCase(error.column->name, Cat(prefix, value.column->name, suffix));
  };
  return error.min >= 0 && (named("", "_err") || named("", "err") || named("", "_error") ||
                            named("d", "") || named("e_", "") || named("sigma_", ""));
}

// The columns of the example. `x` and `error` may be null.
struct Roles {
  const Measure* x = nullptr;
  const Measure* y = nullptr;
  const Measure* error = nullptr;
};

Roles ChooseRoles(std::span<const Measure> measures) {
  Roles roles;
  for (const Measure& value : measures) {
    const auto error = std::ranges::find_if(measures, [&](auto& e) { return IsErrorOf(e, value); });
    if (error != measures.end() && (roles.y == nullptr || roles.y == measures.data())) {
      roles.y = &value;
      roles.error = &*error;
    }
  }
  if (roles.y == nullptr) roles.y = &measures[measures.size() > 1 ? 1 : 0];
  for (const Measure& measure : measures) {
    if (roles.x == nullptr && &measure != roles.y && &measure != roles.error) roles.x = &measure;
  }
  // A sorted column, such as time, belongs on the x axis.
  const auto in_order = [](const Measure* measure) {
    return !measure->has_gaps && std::ranges::is_sorted(measure->column->numbers);
  };
  if (roles.error == nullptr && roles.x != nullptr && in_order(roles.y) && !in_order(roles.x)) {
    std::swap(roles.x, roles.y);
  }
  return roles;
}

std::string TomlString(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += absl::ascii_iscntrl(c) ? absl::StrFormat("\\u%04X", c) : std::string(1, c);
  }
  return quoted + '"';
}

std::string InFormula(const Measure& measure) {
  const std::string& name = measure.column->name;
  const bool plain =
      !absl::ascii_isdigit(name[0]) && name != "and" && name != "or" && name != "not" &&
      name != "if" && name != "pi" &&
      std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return plain ? name : Cat("`", name, "`");
}

// Rounded to about a tenth of `scale`.
std::string Rounded(double value, double scale) {
  const double digits = std::ceil(std::log10(std::abs(value) / scale)) + 1;
  return absl::StrFormat("%.*g", static_cast<int>(std::clamp(digits, 3.0, 17.0)), value);
}

std::string ColumnList(const Table& table) {
  constexpr size_t kMostListed = 100;
  const v1::TableInfo info = DescribeTable(table);
  std::string list;
  for (size_t i = 0; i < std::min(table.columns.size(), kMostListed); ++i) {
    const v1::ColumnInfo& column = info.columns(static_cast<int>(i));
    const std::string name = TomlString(column.name());
    std::string range = absl::StrFormat("%.5g to %.5g", column.min(), column.max());
    if (column.missing() > 0) range += Cat(", ", column.missing(), " missing");
    absl::StrAppendFormat(&list, "#   %-20s %s\n", name.substr(1, name.size() - 2),
                          column.text()              ? "text"
                          : std::isnan(column.min()) ? "empty"
                                                     : range);
  }
  if (table.columns.size() > kMostListed)
    list += Cat("#   and ", table.columns.size() - kMostListed, " more\n");
  return list;
}

std::string TablesSection(std::string_view path, const Roles& roles) {
  std::vector<std::string> cuts;
  for (const Measure* measure : {roles.x, roles.y, roles.error}) {
    if (measure != nullptr && measure->has_gaps)
      cuts.push_back(Cat("isfinite(", InFormula(*measure), ")"));
  }
  const std::string where = cuts.empty()
                                ? Cat("# where = ", TomlString(Cat(InFormula(*roles.y), " > 0")))
                                : Cat("where = ", TomlString(absl::StrJoin(cuts, " and ")));
  return Cat("[tables.data]\nfile = ", TomlString(path), "\n",
             "# Keeps the rows for which a formula holds.\n", where, "\n");
}

std::string ModelSections(const Table& table, const Roles& roles) {
  // A parameter may not have the name of a column.
  const auto unused = [&](std::string name) {
    while (table.Find(name) != nullptr) name += "_fit";
    return name;
  };
  const std::string level = unused("level");
  const std::string slope = unused("slope");
  const std::string scatter = unused("scatter");
  const Measure& y = *roles.y;

  std::string priors =
      absl::StrFormat("%s = \"normal(%s, %.2g)\"\n", level, Rounded(y.mean, y.sd), 5 * y.sd);
  std::string mean = level;
  if (const Measure* x = roles.x) {
    absl::StrAppendFormat(&priors, "%s = \"normal(0, %.2g)\"\n", slope, 5 * y.sd / x->sd);
    mean += Cat(" + ", slope, " * (", InFormula(*x), x->mean < 0 ? " + " : " - ",
                Rounded(std::abs(x->mean), x->sd), ")");
  }
  absl::StrAppendFormat(&priors, "%s = \"half_normal(%.2g)\"\n", scatter, 2 * y.sd);
  const std::string variance =
      Cat(roles.error != nullptr ? Cat(InFormula(*roles.error), "^2 + ") : "", scatter, "^2");

  std::string text = Cat(
      "# These priors are wide, and scaled to the data. Put what you know in their place.\n",
      "# A number fixes a parameter. { prior = \"...\", min = 0, label = \"...\" } says more.\n",
      "[parameters]\n", priors,
      "\n# Log-likelihoods, which add. `steelyard functions` lists what a formula may call.\n",
      "[terms.fit]\nkind = \"gaussian\"\ndata = \"data\"\n", "y = ", TomlString(InFormula(y)), "\n",
      "mean = ", TomlString(mean), "\nvariance = ", TomlString(variance), "\n");
  if (const Measure* x = roles.x) {
    text += Cat("# For correlated noise, add these, and priors for their two parameters.\n",
                "# x = [", TomlString(InFormula(*x)), "]\n",
                "# kernel = \"gp_amplitude^2 * matern32(gp_scale)\"\n");
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> StarterModel(std::string_view path, const Table& table) {
  constexpr size_t kMostCandidates = 100;
  std::vector<Measure> measures;
  for (const Column& column : table.columns) {
    if (measures.size() == kMostCandidates) break;
    if (column.has_text() || column.name.empty() || absl::StrContains(column.name, '`')) continue;
    const Measure measure = MeasureOf(column);
    if (measure.sd > 0 && std::isfinite(measure.sd)) measures.push_back(measure);
  }
  if (measures.empty()) return BadInput(Quoted(path), " has no column of numbers that vary");
  if (std::ranges::count(measures, false, &Measure::whole) >= 2) {
    std::erase_if(measures, [](const Measure& measure) { return measure.whole; });
  }
  const Roles roles = ChooseRoles(measures);
  return Cat("# A starting point: ", roles.x != nullptr ? "a straight line" : "a constant",
             " with scatter. Edit it, then run `steelyard check` and `steelyard fit`.\n#\n",
             "# The table has ", table.rows(), " rows, and these columns:\n", ColumnList(table),
             "\n", TablesSection(path, roles), "\n", ModelSections(table, roles));
}

}  // namespace steelyard
