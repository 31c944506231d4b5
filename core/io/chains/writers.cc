#include "core/io/chains/writers.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/text.h"
#include "core/io/csv_writer.h"
#include "core/io/message_json.h"
#include "core/io/tables/column_names.h"

namespace steelyard {
namespace {

void WriteProvenance(const v1::Run& run, size_t chain, CsvWriter& file) {
  const v1::FitOptions& options = run.options();
  file.Comment(Cat(kChainFileMark.substr(2), " ", run.server_version()));
  file.Comment(Cat("model_id = ", run.model_id()));
  file.Comment(Cat("table_ids = ", absl::StrJoin(run.table_ids(), " ")));
  file.Comment(
      Cat("sampler = ", absl::AsciiStrToLower(v1::FitOptions::Sampler_Name(options.sampler()))));
  file.Comment(Cat("num_warmup = ", options.warmup()));
  file.Comment("save_warmup = 0");
  file.Comment(Cat("seed = ", options.seed()));
  file.Comment(Cat("id = ", chain + 1));
}

// GetDist puts a label between dollar signs itself, and reads `#` as the start of a comment.
std::string GetDistLabel(const std::string& name, const std::string& label) {
  if (!label.empty()) {
    return absl::StrReplaceAll(label,
                               {{"$", ""}, {"#", ""}, {"\t", " "}, {"\r", " "}, {"\n", " "}});
  }
  return Cat("\\mathrm{", absl::StrReplaceAll(EncodeChainName(name), {{"_", "\\_"}, {"%", "\\%"}}),
             "}");
}

std::string GetDistBound(double bound) { return std::isfinite(bound) ? FormatNumber(bound) : "N"; }

absl::Status WriteGetDistNames(const v1::ModelInfo& model, const FileSink& sink) {
  std::string names;
  std::string ranges;
  for (const v1::ParameterInfo& parameter : model.parameters()) {
    const std::string name = EncodeChainName(parameter.name());
    names += Cat(name, " ", GetDistLabel(parameter.name(), parameter.label()), "\n");
    ranges +=
        Cat(name, " ", GetDistBound(parameter.min()), " ", GetDistBound(parameter.max()), "\n");
  }
  for (const std::string& name : model.derived()) {
    names += Cat(EncodeChainName(name), "* ", GetDistLabel(name, ""), "\n");
  }
  RETURN_IF_ERROR(WriteBytes("getdist.paramnames", names, sink));
  return WriteBytes("getdist.ranges", ranges, sink);
}

// The rows of a chain, walker after walker. In the order in which they were drawn, other programs
// would take an ensemble's rows for one chain with hardly any autocorrelation.
std::vector<std::span<const double>> RowsByWalker(const v1::Run& run,
                                                  std::span<const double> chain) {
  const size_t width = run.columns_size();
  std::vector<std::span<const double>> rows;
  for (; chain.size() >= width; chain = chain.subspan(width)) rows.push_back(chain.first(width));
  const size_t walker = std::ranges::find(run.columns(), "walker__") - run.columns().begin();
  if (walker < width) std::ranges::stable_sort(rows, {}, [&](auto row) { return row[walker]; });
  return rows;
}

}  // namespace

absl::Status WriteCsv(std::string_view name, const Table& table, const FileSink& sink) {
  CsvWriter file(std::string(name), sink);
  for (const Column& column : table.columns) file.Text(column.name);
  RETURN_IF_ERROR(file.EndRow());
  for (size_t row = 0; row < table.rows(); ++row) {
    for (const Column& column : table.columns) {
      if (column.has_text()) {
        file.Text(column.labels[column.codes[row]]);
      } else {
        file.Number(column.numbers[row]);
      }
    }
    RETURN_IF_ERROR(file.EndRow());
  }
  return file.Finish();
}

absl::Status WriteSummary(const v1::FitSummary& summary, const FileSink& sink) {
  return WriteBytes("summary.json", MessageJson(summary, /*indented=*/true), sink);
}

absl::Status WriteStanCsv(const v1::Run& run, ChainValues chains, const FileSink& sink) {
  if (run.columns().empty()) return absl::FailedPreconditionError("the run has no columns");
  for (size_t chain = 0; chain < chains.size(); ++chain) {
    CsvWriter file(Cat("chain_", chain + 1, ".csv"), sink);
    WriteProvenance(run, chain, file);
    for (const std::string& column : run.columns()) file.Text(EncodeChainName(column));
    RETURN_IF_ERROR(file.EndRow());
    for (const std::span<const double> row : RowsByWalker(run, chains[chain])) {
      file.Numbers(row);
      RETURN_IF_ERROR(file.EndRow());
    }
    RETURN_IF_ERROR(file.Finish());
  }
  return absl::OkStatus();
}

absl::Status WriteGetDist(const v1::Run& run, ChainValues chains, const v1::ModelInfo& model,
                          const FileSink& sink, const LogJacobian& log_jacobian) {
  const size_t width = run.columns_size();
  const size_t kept = model.parameters_size() + model.derived_size();
  if (kept >= width || run.columns(0) != "lp__") {
    return absl::FailedPreconditionError("the run's columns do not fit its model");
  }
  for (size_t chain = 0; chain < chains.size(); ++chain) {
    CsvWriter file(Cat("getdist_", chain + 1, ".txt"), sink, ' ');
    for (const std::span<const double> row : RowsByWalker(run, chains[chain])) {
      const std::span<const double> values = row.last(kept);
      const double jacobian =
          log_jacobian ? log_jacobian(values.first(model.parameters_size())) : 0;
      file.Number(1);
      file.Number(jacobian - row.front());
      file.Numbers(values);
      RETURN_IF_ERROR(file.EndRow());
    }
    RETURN_IF_ERROR(file.Finish());
  }
  return WriteGetDistNames(model, sink);
}

}  // namespace steelyard
