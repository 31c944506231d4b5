#include "client/cli/interrupt.h"

#include <unistd.h>

#include <csignal>
#include <thread>
#include <vector>

#include "client/cli/arguments.h"
#include "client/cli/text.h"

namespace steelyard::cli {
namespace {

struct Interrupts {
  std::mutex mutex;
  std::vector<std::function<void(int)>> tidies;
};

// Never destroyed, since a signal may come while the process exits.
Interrupts& TheInterrupts() {
  static auto* interrupts = new Interrupts;
  return *interrupts;
}

void AwaitSignal(sigset_t signals) {
  int signal = 0;
  sigwait(&signals, &signal);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  // Never released: the main thread stops where it next needs it.
  TheInterrupts().mutex.lock();
  if (signal == SIGINT) Note(isatty(STDERR_FILENO) ? "\nInterrupted." : "Interrupted.");
  for (const auto& tidy : TheInterrupts().tidies) tidy(signal);
  if (signal != SIGINT) raise(signal);
  _exit(kOtherError);
}

}  // namespace

void HandleInterrupts() {
  // A file past its size limit is then an error of one write.
  std::signal(SIGXFSZ, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // As under nohup.
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(AwaitSignal, signals).detach();
}

OnInterrupt::OnInterrupt(std::function<void(int)> tidy) {
  const auto lock = DelayInterrupts();
  TheInterrupts().tidies.push_back(std::move(tidy));
}

OnInterrupt::~OnInterrupt() {
  const auto lock = DelayInterrupts();
  TheInterrupts().tidies.pop_back();
}

std::unique_lock<std::mutex> DelayInterrupts() { return std::unique_lock(TheInterrupts().mutex); }

}  // namespace steelyard::cli
