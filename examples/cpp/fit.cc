// Fits a model file, and evaluates it at the posterior mean.
#include <steelyard.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

using steelyard::client::Client;
using steelyard::client::Model;

template <typename T>
T OrExit(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  std::fprintf(stderr, "%s\n", result.status().ToString().c_str());
  std::exit(1);
}

int main(int count, char** words) {
  if (count != 2) {
    std::fputs("usage: fit MODEL\n", stderr);
    return 2;
  }
  const Client client = OrExit(Client::Connect());
  const Model model = OrExit(Model::Load(client, words[1]));
  const steelyard::v1::FitSummary summary = OrExit(model.Fit()).summary();
  for (const std::string& problem : summary.problems()) std::puts(problem.c_str());

  std::vector<double> mean;
  for (const auto& parameter : summary.parameters()) {
    std::printf("%s %.6f +- %.6f\n", parameter.name().c_str(), parameter.mean(), parameter.sd());
    if (!parameter.derived()) mean.push_back(parameter.mean());
  }
  std::printf("log-likelihood %.6f\n", OrExit(model.LogLikelihood(mean)));
  return summary.ok() ? 0 : 3;
}
