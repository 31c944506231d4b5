// The commands. Results go to standard output and all else to standard error.
#pragma once

#include "client/cli/arguments.h"

namespace steelyard::cli {

using Outcome = absl::StatusOr<ExitCode>;

// model_commands.cc
Outcome Init(const Arguments& arguments, const Client& client);
Outcome Check(const Arguments& arguments, const Client& client);
Outcome Simulate(const Arguments& arguments, const Client& client);

// example_command.cc
Outcome Example(const Arguments& arguments);

// eval_command.cc
Outcome Eval(const Arguments& arguments, const Client& client);

// run_commands.cc
Outcome Fit(const Arguments& arguments, const Client& client);
Outcome WatchRun(const Arguments& arguments, const Client& client);
Outcome GetRun(const Arguments& arguments, const Client& client);
Outcome CancelRun(const Arguments& arguments, const Client& client);
Outcome ResumeRun(const Arguments& arguments, const Client& client);

// analysis_commands.cc
Outcome Optimize(const Arguments& arguments, const Client& client);
Outcome Scan(const Arguments& arguments, const Client& client);
Outcome Profile(const Arguments& arguments, const Client& client);
Outcome Predict(const Arguments& arguments, const Client& client);
Outcome Calibrate(const Arguments& arguments, const Client& client);
Outcome Diagnose(const Arguments& arguments, const Client& client);

// folder_commands.cc
Outcome Compare(const Arguments& arguments, const Client& client);
Outcome Rerun(const Arguments& arguments, const Client& client);
Outcome Unblind(const Arguments& arguments, const Client& client);

// catalog_commands.cc
Outcome ListFunctions(const Arguments& arguments, const Client& client);
Outcome ListTables(const Arguments& arguments, const Client& client);
Outcome ShowTable(const Arguments& arguments, const Client& client);
Outcome DeleteTable(const Arguments& arguments, const Client& client);
Outcome ListModels(const Arguments& arguments, const Client& client);
Outcome ShowModel(const Arguments& arguments, const Client& client);
Outcome DeleteModel(const Arguments& arguments, const Client& client);
Outcome ListRuns(const Arguments& arguments, const Client& client);
Outcome ShowRun(const Arguments& arguments, const Client& client);
Outcome DeleteRun(const Arguments& arguments, const Client& client);

}  // namespace steelyard::cli
