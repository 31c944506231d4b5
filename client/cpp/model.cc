#include "client/cpp/model.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/base/status.h"

namespace steelyard::client {
namespace {

// The server's limits on one batch.
constexpr size_t kBatchPoints = 65'536;
constexpr size_t kBatchPointsWithHealth = 1'000;
constexpr size_t kBatchValues = 100'000;

// The server may be lost again while the model is being restored.
constexpr int kRestorations = 3;

absl::StatusOr<v1::ModelInfo> UploadAndCreate(const Client& client, const v1::ModelSpec& spec) {
  ASSIGN_OR_RETURN(const v1::ModelSpec uploaded, client.UploadTables(spec));
  return client.CreateModel(uploaded);
}

}  // namespace

absl::StatusOr<Model> Model::Load(const Client& client, const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(v1::ModelSpec spec, client.ReadModelFile(path));
  return Create(client, std::move(spec));
}

absl::StatusOr<Model> Model::Create(const Client& client, v1::ModelSpec spec) {
  ASSIGN_OR_RETURN(v1::ModelSpec uploaded, client.UploadTables(spec));
  ASSIGN_OR_RETURN(v1::ModelInfo info, client.CreateModel(uploaded));
  // The working directory may have changed by the time that the files are needed again.
  if (std::error_code error; !spec.source().file().empty()) {
    spec.mutable_source()->set_file(std::filesystem::absolute(spec.source().file(), error));
  }
  return Model(client, std::move(spec), std::move(uploaded), std::move(info));
}

template <typename Call>
auto Model::Restoring(const Call& call) const -> decltype(call()) {
  auto result = call();
  for (int i = 0; i < kRestorations && absl::IsNotFound(result.status()); ++i) {
    const absl::StatusOr<v1::ModelInfo> again = UploadAndCreate(client_, spec_);
    if (absl::IsNotFound(again.status())) continue;
    RETURN_IF_ERROR(again.status());
    if (again->id() != info_.id()) {
      return absl::FailedPreconditionError(
          "the server has lost the model, and its tables have changed since it was made");
    }
    result = call();
  }
  return result;
}

std::vector<std::string> Model::parameter_names() const {
  std::vector<std::string> names;
  for (const v1::ParameterInfo& parameter : info_.parameters()) names.push_back(parameter.name());
  return names;
}

absl::StatusOr<double> Model::LogLikelihood(std::span<const double> point) const {
  ASSIGN_OR_RETURN(const v1::EvaluateResponse response, Evaluate(point, 1));
  return response.log_likelihood(0);
}

absl::StatusOr<double> Model::LogPosterior(std::span<const double> point) const {
  ASSIGN_OR_RETURN(const v1::EvaluateResponse response, Evaluate(point, 1));
  return response.log_likelihood(0) + response.log_prior(0);
}

absl::StatusOr<v1::EvaluateResponse> Model::Evaluate(std::span<const double> points, size_t count,
                                                     const EvaluateOptions& options) const {
  const size_t width = info_.parameters_size();
  if (points.size() != count * width) {
    return BadInput("got ", points.size(), " values for ", count, " point(s) of ", width,
                    " parameters (", absl::StrJoin(parameter_names(), ", "), ")");
  }
  v1::EvaluateRequest request;
  request.set_model_id(info_.id());
  request.set_space(options.space);
  request.set_gradient(options.gradient);
  request.set_prior_only(options.prior_only);
  request.set_bank_health(options.bank_health);

  const size_t batch =
      std::clamp<size_t>(kBatchValues / std::max<size_t>(width, 1), 1,
                         options.bank_health ? kBatchPointsWithHealth : kBatchPoints);
  v1::EvaluateResponse whole;
  for (size_t first = 0; first < count; first += batch) {
    request.set_count(std::min(batch, count - first));
    const auto values = points.subspan(first * width, request.count() * width);
    request.mutable_points()->Assign(values.begin(), values.end());
    ASSIGN_OR_RETURN(const v1::EvaluateResponse part,
                     Restoring([&] { return client_.Evaluate(request); }));
    whole.MergeFrom(part);
  }
  return whole;
}

absl::StatusOr<v1::Optimum> Model::Optimize(const v1::OptimizeOptions& options) const {
  v1::OptimizeRequest request;
  request.set_model_id(info_.id());
  *request.mutable_options() = options;
  return Restoring([&] { return client_.Optimize(request); });
}

absl::StatusOr<v1::Run> Model::StartFit(const v1::FitOptions& options) const {
  return Restoring([&] { return client_.StartRun(info_.id(), options); });
}

absl::StatusOr<v1::Run> Model::Fit(const v1::FitOptions& options) const {
  ASSIGN_OR_RETURN(const v1::Run run, StartFit(options));
  return client_.WaitForRun(run.id());
}

}  // namespace steelyard::client
