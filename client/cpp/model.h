// A model on a server, called like a local function. If the server restarts or has lost the model,
// it is made again from its files, which must not have changed. Thread-safe.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"

namespace steelyard::client {

// See EvaluateRequest.
struct EvaluateOptions {
  v1::EvaluateRequest::Space space = v1::EvaluateRequest::NATURAL;
  bool gradient = false;
  bool prior_only = false;
  bool bank_health = false;
};

class Model {
 public:
  static absl::StatusOr<Model> Load(const Client& client, const std::filesystem::path& path);
  // The spec's tables may be files or ids.
  static absl::StatusOr<Model> Create(const Client& client, v1::ModelSpec spec);

  const v1::ModelInfo& info() const { return info_; }
  // As it was sent, with an id for each table.
  const v1::ModelSpec& uploaded_spec() const { return uploaded_; }
  // The free parameters, in the order of every vector.
  std::vector<std::string> parameter_names() const;

  // At one point. Where the density vanishes the value is -inf; a failed call is always an error.
  absl::StatusOr<double> LogLikelihood(std::span<const double> point) const;
  absl::StatusOr<double> LogPosterior(std::span<const double> point) const;

  // At `count` points, one after another. A batch of any size is split to fit the server's limits.
  absl::StatusOr<v1::EvaluateResponse> Evaluate(std::span<const double> points, size_t count,
                                                const EvaluateOptions& options = {}) const;

  absl::StatusOr<v1::Optimum> Optimize(const v1::OptimizeOptions& options = {}) const;

  // Returns at once: see Client::WaitForRun.
  absl::StatusOr<v1::Run> StartFit(const v1::FitOptions& options = {}) const;
  // Waits. Trust the run's summary only if it is `ok`.
  absl::StatusOr<v1::Run> Fit(const v1::FitOptions& options = {}) const;

 private:
  Model(Client client, v1::ModelSpec spec, v1::ModelSpec uploaded, v1::ModelInfo info)
      : client_(std::move(client)),
        spec_(std::move(spec)),
        uploaded_(std::move(uploaded)),
        info_(std::move(info)) {}

  template <typename Call>
  auto Restoring(const Call& call) const -> decltype(call());

  Client client_;
  v1::ModelSpec spec_;
  v1::ModelSpec uploaded_;
  v1::ModelInfo info_;
};

}  // namespace steelyard::client
