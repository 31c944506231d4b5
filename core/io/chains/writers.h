// Tables, chains and summaries as files. Numbers are written in full, so they read back as the
// same bits. Users' text stays text: no spreadsheet takes a cell for a formula, and ReadTable
// gives every name back as it was.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/file_sink.h"
#include "steelyard/v1/fit.pb.h"
#include "steelyard/v1/model.pb.h"
#include "steelyard/v1/run.pb.h"

namespace steelyard {

// The draws of each chain, row after row, with a value for each of Run.columns.
using ChainValues = std::span<const std::vector<double>>;

absl::Status WriteCsv(std::string_view name, const Table& table, const FileSink& sink);

// summary.json
absl::Status WriteSummary(const v1::FitSummary& summary, const FileSink& sink);

// chain_1.csv and so on, with the run's options and ids in their comments.
absl::Status WriteStanCsv(const v1::Run& run, ChainValues chains, const FileSink& sink);

// What `lp__` holds beyond the log-posterior, at a point in the user's parameters.
using LogJacobian = std::function<double(std::span<const double> point)>;

// getdist_1.txt and so on, getdist.paramnames and getdist.ranges. Without `log_jacobian`, the
// second column is -lp__.
absl::Status WriteGetDist(const v1::Run& run, ChainValues chains, const v1::ModelInfo& model,
                          const FileSink& sink, const LogJacobian& log_jacobian = {});

}  // namespace steelyard
