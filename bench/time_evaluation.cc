// Times single evaluations inside one process, where no round trip hides how they use the cores.
//
//     time_evaluation MODEL THREADS VALUE...
//
// Prints the median seconds for the value, and for the value with its gradient.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "core/terms/kinds.h"
#include "tests/support/model_files.h"

namespace steelyard {
namespace {

double MedianSeconds(const Model& model, std::span<const double> point, std::span<double> gradient,
                     const Execution& execution) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds;
  for (const auto end = Clock::now() + std::chrono::milliseconds(200); Clock::now() < end;) {
    const auto start = Clock::now();
    model.LogLikelihood(point, gradient, execution);
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

absl::Status Time(std::span<char*> words) {
  if (words.size() < 2) return BadInput("usage: time_evaluation MODEL THREADS VALUE...");
  ASSIGN_OR_RETURN(const testing::ModelInputs inputs, testing::LoadModelFile(words[0]));
  ThreadPool pool(std::stoi(words[1]));
  ASSIGN_OR_RETURN(const auto model, BuildModel(inputs.spec, inputs.tables, {.pool = &pool}));
  std::vector<double> point;
  for (const char* word : words.subspan(2)) point.push_back(std::stod(word));
  if (point.size() != model->parameters().size())
    return BadInput("the model has ", model->parameters().size(), " parameters");
  std::vector<double> gradient(point.size());
  const double value = MedianSeconds(*model, point, {}, {.pool = &pool});
  std::printf("%g %g\n", value, MedianSeconds(*model, point, gradient, {.pool = &pool}));
  return absl::OkStatus();
}

}  // namespace
}  // namespace steelyard

int main(int count, char** words) {
  const absl::Status status = steelyard::Time(std::span(words, count).subspan(1));
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 2;
}
