// Results and resources, as a person reads them. A verdict comes first.
#pragma once

#include <string>

#include "client/cli/arguments.h"
#include "client/cli/output_folder.h"
#include "client/cli/text.h"
#include "core/base/status.h"

namespace steelyard::cli {

// describe_results.cc
std::string Describe(const v1::FitSummary& summary);
std::string Describe(const v1::Optimum& optimum);
std::string Describe(const v1::ScanGrid& grid);
std::string Describe(const v1::Profile& profile);
std::string Describe(const v1::Calibration& calibration);
std::string Describe(const v1::Comparison& comparison);

// describe_catalog.cc
std::string Describe(const v1::FunctionList& list);
std::string Describe(const v1::TableInfo& table);
std::string Describe(const v1::TableList& list);
std::string Describe(const v1::ModelInfo& model);
std::string Describe(const v1::ModelList& list);
std::string Describe(const v1::Run& run);
std::string Describe(const v1::RunList& list);
std::string Describe(const v1::Empty& nothing);

// Prints a result in the form asked for, and returns the exit code that it deserves.
template <typename Message>
ExitCode Show(const Arguments& arguments, const Message& result) {
  Print(arguments.json ? Json(result) : Describe(result));
  if constexpr (requires { result.ok(); }) return result.ok() ? kDone : kFailedChecks;
  return kDone;
}

template <typename Message>
absl::StatusOr<ExitCode> Show(const Arguments& arguments, const absl::StatusOr<Message>& result) {
  if (!result.ok()) return result.status();
  return Show(arguments, *result);
}

// The result is shown even if its files cannot be written.
template <typename Result>
absl::StatusOr<ExitCode> CommitAndShow(OutputFolder& folder, std::string_view files,
                                       const Arguments& arguments, const Result& result) {
  const absl::Status written = folder.Commit();
  const ExitCode code = Show(arguments, result);
  RETURN_IF_ERROR(written);
  Note(Cat("Wrote ", files, " in ", folder.path().string()));
  return code;
}

}  // namespace steelyard::cli
