#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>

#include "client/cli/arguments.h"
#include "client/cli/interrupt.h"
#include "client/cli/text.h"
#include "client/cpp/files.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

absl::StatusOr<ExitCode> Dispatch(const Arguments& arguments) {
  if (arguments.local_command) return arguments.local_command(arguments);
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.connect));
  return arguments.command(arguments, client);
}

absl::StatusOr<ExitCode> RunCommand(const Arguments& arguments, std::span<char*> words) {
  for (const char* word : words) RETURN_IF_ERROR(client::RequireUtf8(word));
  if (!arguments.needs_shared_server.empty() &&
      client::WithEnvironment(arguments.connect).address.empty()) {
    return BadInput(arguments.needs_shared_server,
                    " a shared server: give --server ADDRESS, or set STEELYARD_SERVER");
  }
  HandleInterrupts();
  ASSIGN_OR_RETURN(const ExitCode code, Dispatch(arguments));
  if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
    return absl::DataLossError(Cat("cannot write to standard output: ", std::strerror(errno)));
  }
  return code;
}

ExitCode Report(const absl::Status& status) {
  Note(Cat("steelyard: ", status.message()));
  const bool bad_input = absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
                         absl::IsOutOfRange(status) || absl::IsResourceExhausted(status);
  return bad_input ? kBadInput : kOtherError;
}

}  // namespace
}  // namespace steelyard::cli

int main(int count, char** words) {
  using steelyard::cli::Arguments;
  using steelyard::cli::ExitCode;
  const auto parsed = steelyard::cli::ParseArguments(count, words);
  if (const auto* code = std::get_if<ExitCode>(&parsed)) return *code;
  const absl::StatusOr<ExitCode> outcome =
      steelyard::cli::RunCommand(*std::get_if<Arguments>(&parsed), {words + 1, words + count});
  return outcome.ok() ? *outcome : steelyard::cli::Report(outcome.status());
}
