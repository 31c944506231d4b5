#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/cli/columns.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/text.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

using ParameterNames = std::vector<std::string>;

struct Points {
  size_t count = 0;
  // Point after point.
  std::vector<double> values;
};

std::string Listed(const std::vector<std::string>& names) {
  constexpr size_t kShown = 20;
  const auto end = names.begin() + std::min(names.size(), kShown);
  return absl::StrJoin(names.begin(), end, ", ") + (end == names.end() ? "" : ", ...");
}

absl::StatusOr<Points> PointAt(const Arguments& arguments, const ParameterNames& names) {
  ASSIGN_OR_RETURN(const Assignments at, ParseAssignments("--at", arguments.at));
  for (const auto& [name, value] : at) {
    if (std::ranges::find(names, name) != names.end()) continue;
    return BadInput("--at: '", name, "' is not one of the free parameters: ", Listed(names));
  }
  Points point = {.count = 1, .values = {}};
  ParameterNames missing;
  for (const std::string& name : names) {
    at.contains(name) ? point.values.push_back(at.at(name)) : missing.push_back(name);
  }
  if (missing.empty()) return point;
  return BadInput(
      at.empty() ? "give --points FILE, or --at with a value for " : "--at: no value for ",
      Listed(missing));
}

// Letter case is ignored where that leaves no doubt.
const v1::ColumnChunk* ColumnFor(const std::string& name, const ParameterNames& names,
                                 const Columns& columns) {
  if (const v1::ColumnChunk* exact = columns.Find(name)) return exact;
  const auto alike = [&](const std::string& other) { return absl::EqualsIgnoreCase(name, other); };
  const std::vector<std::string> headings = columns.names();
  if (std::ranges::count_if(names, alike) != 1 || std::ranges::count_if(headings, alike) != 1) {
    return nullptr;
  }
  return columns.Find(*std::ranges::find_if(headings, alike));
}

// The server reads the file, so it may be in any format that a model's tables may.
absl::StatusOr<Points> PointsInFile(const std::string& file, const ParameterNames& names,
                                    const Client& client) {
  ASSIGN_OR_RETURN(const v1::TableInfo table, client.UploadFiles({file}));
  if (table.rows() == 0) return BadInput(file, " has no rows");
  v1::SimulateRequest request;
  request.set_table("points");
  v1::TableSpec& spec = *request.mutable_spec()->add_tables();
  spec.set_name("points");
  spec.set_id(table.id());
  Columns columns;
  RETURN_IF_ERROR(client.Simulate(request, [&](const v1::TablePart& part) {
    columns.Add(part.column());
    return absl::OkStatus();
  }));

  if (columns.Find("blinded__") != nullptr)
    return BadInput(file, " holds blinded draws, and eval takes true values");
  Points points = {static_cast<size_t>(table.rows()),
                   std::vector<double>(table.rows() * names.size())};
  for (size_t j = 0; j < names.size(); ++j) {
    const v1::ColumnChunk* column = ColumnFor(names[j], names, columns);
    if (!column) {
      return BadInput(file, " has no column for the parameter '", names[j], "'; its columns are ",
                      Listed(columns.names()));
    }
    for (int row = 0; row < table.rows(); ++row) {
      double& value = points.values[row * names.size() + j] = NAN;
      if (row < column->numbers_size()) value = column->numbers(row);
      // A column with text in it is refused: this finds the cell to blame.
      if (row < column->texts_size() && !absl::SimpleAtod(column->texts(row), &value)) value = NAN;
      if (std::isnan(value)) {
        return BadInput(file, " row ", row + 1, ": the column '", names[j], "' holds no number");
      }
    }
  }
  return points;
}

v1::PointResult ResultAt(const v1::EvaluateResponse& response, const ParameterNames& names, int i) {
  v1::PointResult result;
  result.set_log_likelihood(response.log_likelihood(i));
  result.set_log_prior(response.log_prior(i));
  for (size_t j = 0; j < names.size() && !response.likelihood_gradient().empty(); ++j) {
    (*result.mutable_gradient())[names[j]] = response.likelihood_gradient(i * names.size() + j);
  }
  const int banks = response.bank_health_size() / response.log_likelihood_size();
  for (int j = 0; j < banks; ++j) *result.add_bank_health() = response.bank_health(i * banks + j);
  return result;
}

// The label and text of each figure.
std::vector<std::pair<std::string, std::string>> Figures(const v1::PointResult& result,
                                                         const ParameterNames& names) {
  std::vector<std::pair<std::string, std::string>> figures = {
      {"log_likelihood", InFull(result.log_likelihood())},
      {"log_prior", InFull(result.log_prior())}};
  for (const std::string& name : names) {
    if (result.gradient().empty()) break;
    figures.emplace_back("d/d_" + name, InFull(result.gradient().at(name)));
  }
  for (const v1::BankHealth& bank : result.bank_health()) {
    const std::string name = bank.term() + (bank.component().empty() ? "" : ".") + bank.component();
    figures.emplace_back(name + "_effective_rows", Decimals(bank.effective_rows(), 1));
    figures.emplace_back(name + "_heaviest_share", Digits(bank.heaviest_share(), 3));
    figures.emplace_back(name + "_heaviest_row", bank.heaviest_row());
    if (!bank.has_samples()) continue;
    figures.emplace_back(name + "_variance", Digits(bank.samples().log_likelihood_variance(), 4));
    figures.emplace_back(name + "_scarcest_event", bank.samples().scarcest_event());
    figures.emplace_back(name + "_effective_samples",
                         Decimals(bank.samples().effective_samples(), 1));
  }
  return figures;
}

std::string FigureALine(const v1::PointResult& result, const ParameterNames& names) {
  TextTable table({"<", "<"});
  for (const auto& [label, text] : Figures(result, names)) table.Add({label, text});
  return table.Render().substr(1);
}

std::string PointALine(const v1::EvaluateResponse& response, const ParameterNames& names) {
  std::vector<std::string> cells;
  for (const auto& figure : Figures(ResultAt(response, names, 0), names)) {
    cells.push_back(figure.first);
  }
  TextTable table(cells);
  for (int i = 0; i < response.log_likelihood_size(); ++i) {
    const auto figures = Figures(ResultAt(response, names, i), names);
    std::ranges::transform(figures, cells.begin(),
                           [](const auto& figure) { return figure.second; });
    table.Add(cells);
  }
  return table.Render();
}

}  // namespace

Outcome Eval(const Arguments& arguments, const Client& client) {
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(arguments, client));
  const ParameterNames names = model.parameter_names();
  const bool one_point = arguments.table_file.empty();
  ASSIGN_OR_RETURN(const Points points, one_point
                                            ? PointAt(arguments, names)
                                            : PointsInFile(arguments.table_file, names, client));
  ASSIGN_OR_RETURN(
      const v1::EvaluateResponse response,
      model.Evaluate(points.values, points.count,
                     {.gradient = arguments.gradient, .bank_health = arguments.bank_health}));
  if (arguments.json) {
    for (size_t i = 0; i < points.count; ++i) Print(Json(ResultAt(response, names, i)));
  } else {
    Print(one_point ? FigureALine(ResultAt(response, names, 0), names)
                    : PointALine(response, names));
  }
  return kDone;
}

}  // namespace steelyard::cli
