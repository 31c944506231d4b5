// The command line, parsed. Each command reads the fields that its --help lists.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/record.h"

namespace steelyard::cli {

using client::Client;

enum ExitCode : uint8_t { kDone = 0, kOtherError = 1, kBadInput = 2, kFailedChecks = 3 };

struct Arguments;
// Returns kDone or kFailedChecks, or the error that stopped it.
using Command = absl::StatusOr<ExitCode> (*)(const Arguments&, const Client&);
// One that needs no server.
using LocalCommand = absl::StatusOr<ExitCode> (*)(const Arguments&);

struct Arguments {
  // One of the two is set.
  Command command = nullptr;
  LocalCommand local_command = nullptr;
  client::ConnectOptions connect;
  // Why the command makes no sense on a private server, if it does not.
  std::string needs_shared_server;
  bool json = false;

  std::string model;
  // In place of `model`, when a result is repeated.
  std::shared_ptr<const client::Source> source;
  // Lists of name=value.
  std::vector<std::string> set;
  std::vector<std::string> at;
  std::vector<std::string> truth;
  std::vector<std::string> start;
  std::string output;
  // A table of points or of inputs.
  std::string table_file;
  std::string table_name;
  std::vector<std::string> files;
  std::vector<std::string> scan_axes;
  std::string fit_folder;
  std::string id;
  std::string example;
  std::optional<uint64_t> seed;

  bool gradient = false;
  bool bank_health = false;
  bool detach = false;
  bool getdist = false;
  v1::FitOptions fit;
  v1::OptimizeOptions optimize;
  v1::PredictOptions predict;
  v1::CalibrateOptions calibrate;
};

// An exit code means that help or an error has been printed, and nothing is left to do.
std::variant<Arguments, ExitCode> ParseArguments(int count, char** words);

}  // namespace steelyard::cli
