// steelyard-server

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "core/base/text.h"
#include "core/simd/instruction_set.h"
#include "server/server.h"
#include "server/system/errors.h"
#include "server/system/log.h"
#include "server/system/machine.h"
#include "server/system/version.h"

namespace steelyard::server {
namespace {

constexpr int kBadInputExit = 2;
// A socket's path has at most 107 bytes, and a cluster's TMPDIR may be longer than that.
constexpr size_t kLongestSocketParent = 80;

// --data-dir has the variable STEELYARD_DATA_DIR.
CLI::Option* WithVariable(CLI::Option* option) {
  const std::string name = absl::StrReplaceAll(option->get_lnames().front(), {{"-", "_"}});
  return option->envname("STEELYARD_" + absl::AsciiStrToUpper(name));
}

CLI::Option* AsSize(CLI::Option* option) {
  return option->transform(CLI::AsSizeValue(true).description(""))->type_name("SIZE");
}

void AddCommonFlags(CLI::App& app, ServiceOptions& options) {
  app.set_version_flag("--version", std::string(kVersion));
  app.add_flag("--private")
      ->description("Serve the parent process alone, until standard input closes");
  WithVariable(app.add_option("--threads", options.threads, "Cores to use [all that it may]"))
      ->check(CLI::Range(1, 4096).description(""));
  AsSize(WithVariable(app.add_option("--memory", options.memory_bytes,
                                     "The memory budget, as in 16GB [3/4 of what it may use]")));
  WithVariable(app.add_flag_callback("--no-avx512", ForgoAvx512,
                                     "Give the same bits as a machine that has only AVX2"));
}

void AddSharedServerFlags(CLI::App& app, ServerOptions& options, Level& log_level) {
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return WithVariable(app.add_option(name, value, help))->type_name(type);
  };
  add("--listen", options.listen, "ADDRESS", "HOST:PORT or unix:PATH for gRPC [127.0.0.1:7411]");
  add("--http", options.http, "ADDRESS", "HOST:PORT for UM-Bridge, metrics and probes");
  add("--data-dir", options.data_dir, "DIR", "Where everything is kept [nowhere: in memory]");
  AsSize(add("--max-table", options.service.table_limits.bytes, "",
             "The largest table, after decompression too [8GiB]"));
  add("--tls-cert", options.tls_certificate, "FILE", "The certificate chain, as PEM");
  add("--tls-key", options.tls_key, "FILE", "Its private key, as PEM");
  add("--tokens", options.tokens, "FILE", "Lines of NAME TOKEN, or NAME TOKEN admin");
  WithVariable(app.add_flag("--no-tls", options.no_tls, "Let other machines in without TLS"));
  WithVariable(app.add_flag("--no-tokens", options.no_tokens,
                            "Let other accounts and machines in without tokens"));
  const std::map<std::string, Level> levels = {{"debug", Level::kDebug},
                                               {"info", Level::kInfo},
                                               {"warning", Level::kWarning},
                                               {"error", Level::kError}};
  WithVariable(app.add_option_function<std::string>(
                   "--log-level",
                   [&log_level, levels](const std::string& name) { log_level = levels.at(name); },
                   "The least that is logged [info]"))
      ->check(CLI::IsMember(levels));
}

// Before any thread starts, so that all inherit the mask. The signals then arrive as reads.
Descriptor CatchStopSignals(bool is_private) {
  // A closed pipe and a file too large are errors of one write, not of the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  // Ctrl-C reaches a private server too, whose client still needs it to cancel the run.
  if (is_private) std::signal(SIGINT, SIG_IGN);
  sigaddset(&signals, is_private ? SIGHUP : SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

// Returns on a signal, or when `input` ends. -1 is no input.
void AwaitStop(const Descriptor& signals, int input) {
  std::array<pollfd, 2> sources = {{{signals.number(), POLLIN, 0}, {input, POLLIN, 0}}};
  std::array<char, 256> ignored = {};
  while (true) {
    if (poll(sources.data(), sources.size(), -1) <= 0) continue;
    if (sources[0].revents != 0 || read(input, ignored.data(), ignored.size()) <= 0) return;
  }
}

// A job's TMPDIR may be long, or gone, or hold signs that mean something else in gRPC's addresses.
absl::StatusOr<std::string> MakeSocketFolder() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen == nullptr ? "" : chosen;
  if (parent.starts_with('/') && parent.size() < kLongestSocketParent &&
      parent.find_first_of("#%?") == std::string::npos) {
    std::string folder = parent + "/steelyard-XXXXXX";
    if (mkdtemp(folder.data()) != nullptr) return folder;
  }
  std::string folder = "/tmp/steelyard-XXXXXX";
  if (mkdtemp(folder.data()) != nullptr) return folder;
  return SystemError("make a folder in /tmp, or in a short TMPDIR");
}

absl::Status ServePrivately(ServerOptions options) {
  const Descriptor signals = CatchStopSignals(true);
  ASSIGN_OR_RETURN(const std::string folder, MakeSocketFolder());
  options.listen = Cat("unix:", folder, "/socket");
  const auto server = Server::Start(options);
  if (server.ok()) {
    std::cout << (*server)->address() << '\n' << std::flush;
    AwaitStop(signals, STDIN_FILENO);
  }
  std::filesystem::remove_all(folder);
  RETURN_IF_ERROR(server.status());
  // There is nothing to save, and the parent is waiting.
  std::_Exit(EXIT_SUCCESS);
}

absl::Status ServeShared(const ServerOptions& options) {
  const Descriptor signals = CatchStopSignals(false);
  RaiseOpenFileLimit();
  ASSIGN_OR_RETURN(auto server, Server::Start(options));
  std::cout << server->address() << '\n';
  if (!options.http.empty()) std::cout << server->http_url() << '\n';
  std::cout << std::flush;
  Log(Level::kInfo, "started",
      {{"version", std::string(kVersion)},
       {"listen", server->address()},
       {"http", server->http_url()},
       {"data_dir", options.data_dir},
       {"threads", Cat(options.service.threads)},
       {"memory", FormatBytes(options.service.memory_bytes)}});
  if (options.data_dir.empty()) {
    Log(Level::kWarning, "no_data_dir", {{"effect", "everything is lost when the server stops"}});
  }
  AwaitStop(signals, -1);
  Log(Level::kInfo, "stopping");
  server.reset();
  Log(Level::kInfo, "stopped");
  return absl::OkStatus();
}

int Main(std::span<char*> arguments) {
  const bool is_private = std::ranges::any_of(
      arguments, [](std::string_view argument) { return argument == "--private"; });
  ServerOptions options = {
      .service = {.threads = UsableCores(), .memory_bytes = DefaultMemoryBudget()}};
  Level log_level = is_private ? Level::kError : Level::kInfo;
  CLI::App app("Serves Steelyard's models over gRPC and UM-Bridge.", "steelyard-server");
  AddCommonFlags(app, options.service);
  // A private server must not take a shared one's folder or address from the environment.
  if (!is_private) AddSharedServerFlags(app, options, log_level);
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kBadInputExit;
  }

  SetLogLevel(log_level);
  // gRPC's own lines would break the log's format.
  setenv("GRPC_VERBOSITY", "NONE", 0);
  // Debian's Abseil would search for deadlocks each time that gRPC takes a lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  TuneAllocator(options.service.memory_bytes, options.service.threads);
  // The store and the socket are their owner's alone.
  umask(077);
  const absl::Status status =
      Guarded([&] { return is_private ? ServePrivately(options) : ServeShared(options); });
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << "steelyard-server: " << status.message() << '\n';
  return absl::IsInvalidArgument(status) ? kBadInputExit : EXIT_FAILURE;
}

}  // namespace
}  // namespace steelyard::server

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the flags' definitions can throw.
int main(int argc, char** argv) { return steelyard::server::Main({argv, argv + argc}); }
