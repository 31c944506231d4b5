#include "client/cpp/private_server.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace steelyard::client {
namespace {

// Returns 0 or an errno.
int Spawn(std::vector<std::string> words, int input, int output, pid_t& process) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  // The server must not inherit the signals that this thread blocks.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  const int error =
      posix_spawnp(&process, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Empty if the output ends before a whole line.
std::string ReadFirstLine(int descriptor) {
  std::string text;
  while (text.find('\n') == std::string::npos) {
    char buffer[256];
    const ssize_t count = read(descriptor, buffer, sizeof buffer);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return "";
    text.append(buffer, count);
  }
  return text.substr(0, text.find('\n'));
}

}  // namespace

std::string FindServerProgram(const ConnectOptions& options) {
  constexpr char kName[] = "steelyard-server";
  if (!options.server_program.empty()) return options.server_program;
  std::error_code error;
  const auto beside = std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / kName;
  return !error && std::filesystem::exists(beside, error) ? beside.string() : kName;
}

absl::StatusOr<std::unique_ptr<PrivateServer>> PrivateServer::Start(const ConnectOptions& options) {
  const std::string program = FindServerProgram(options);
  std::vector<std::string> words = {program, "--private"};
  if (options.threads > 0) words.insert(words.end(), {"--threads", Cat(options.threads)});

  std::unique_ptr<PrivateServer> server(new PrivateServer);
  int input[2] = {-1, -1};
  int output[2] = {-1, -1};
  const bool have_pipes = pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0;
  const int error = have_pipes ? Spawn(words, input[0], output[1], server->process_) : errno;
  server->owner_ = getpid();
  server->lifeline_ = input[1];
  close(input[0]);
  close(output[1]);
  if (error == 0) server->address_ = ReadFirstLine(output[0]);
  close(output[0]);

  if (error != 0) {
    return absl::FailedPreconditionError(
        Cat("cannot start ", program, ": ", std::strerror(error),
            ". Put steelyard-server on the PATH, or set STEELYARD_SERVER to a server's address"));
  }
  if (!server->address_.empty()) return server;
  int ending = 0;
  waitpid(std::exchange(server->process_, 0), &ending, 0);
  const bool bad_flags = WIFEXITED(ending) && WEXITSTATUS(ending) == 2;
  return absl::Status(bad_flags ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kInternal,
                      Cat(program, " ended before it took calls"));
}

PrivateServer::~PrivateServer() {
  close(lifeline_);
  if (process_ <= 0 || getpid() != owner_) return;
  // A forked child may still hold the pipe open.
  kill(process_, SIGTERM);
  while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace steelyard::client
