#include "server/transport/umbridge.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/numbers.h"

namespace steelyard::server {
namespace {

using Json = nlohmann::json;

// JSON has no infinity, and every UM-Bridge client can read this.
constexpr double kLargestJsonNumber = 1e300;

double ForJson(double value) { return std::clamp(value, -kLargestJsonNumber, kLargestJsonNumber); }

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Null if there is none. Never a copy, which would recurse as deep as the request is nested.
const Json& Member(const Json& object, const char* key) {
  static const Json none;
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

absl::StatusOr<std::vector<double>> VectorOf(const Json& json, std::string_view name, size_t size) {
  // R and MATLAB write a vector of one as a bare number.
  if (json.is_number() && size == 1) return std::vector{json.get<double>()};
  const auto is_number = [](const Json& element) { return element.is_number(); };
  if (!json.is_array() || json.size() != size ||
      !std::all_of(json.begin(), json.end(), is_number)) {
    return BadInput(name, " must be a list of ", size, size == 1 ? " number" : " numbers");
  }
  return json.get<std::vector<double>>();
}

absl::StatusOr<std::string> QuantityOf(const Json& request) {
  const Json& config = Member(request, "config");
  if (config.empty()) return "log_posterior";
  const Json& quantity = Member(config, "quantity");
  for (const char* known : {"log_posterior", "log_likelihood", "log_prior"}) {
    if (config.size() == 1 && quantity == known) return known;
  }
  return BadInput("config takes only `quantity`: log_posterior, log_likelihood or log_prior");
}

struct Density {
  double value = 0;
  std::vector<double> gradient;
};

absl::StatusOr<Density> DensityAt(Service& service, const Caller& caller,
                                  const v1::ModelInfo& model, const Json& request, bool gradient) {
  const Json& input = Member(request, "input");
  if (!input.is_array() || input.size() != 1) return BadInput("input must hold one vector");
  ASSIGN_OR_RETURN(const auto point, VectorOf(input[0], "input[0]", model.parameters_size()));
  ASSIGN_OR_RETURN(const std::string quantity, QuantityOf(request));

  v1::EvaluateRequest evaluate;
  evaluate.set_model_id(model.id());
  evaluate.mutable_points()->Add(point.begin(), point.end());
  evaluate.set_gradient(gradient);
  evaluate.set_prior_only(quantity == "log_prior");
  ASSIGN_OR_RETURN(const v1::EvaluateResponse result, service.Evaluate(caller, evaluate));

  Density density = {.gradient = std::vector<double>(point.size())};
  const auto add = [&](double value, const auto& slopes) {
    density.value += value;
    for (int i = 0; i < slopes.size(); ++i) density.gradient[i] += slopes[i];
  };
  if (quantity != "log_prior") add(result.log_likelihood(0), result.likelihood_gradient());
  if (quantity != "log_likelihood") add(result.log_prior(0), result.prior_gradient());
  if (!(density.value > -kInfinity)) density = {-kInfinity, std::vector<double>(point.size())};
  return density;
}

// The gradient times `sens`, or its product with `vec`.
absl::StatusOr<Json> Derivative(Service& service, const Caller& caller, const v1::ModelInfo& model,
                                const Json& request, bool is_gradient) {
  for (const char* key : {"inWrt", "outWrt"}) {
    if (Member(request, key) != 0) return BadInput(key, " must be 0: there is only one vector");
  }
  const char* key = is_gradient ? "sens" : "vec";
  ASSIGN_OR_RETURN(const auto factors,
                   VectorOf(Member(request, key), key, is_gradient ? 1 : model.parameters_size()));
  ASSIGN_OR_RETURN(Density density, DensityAt(service, caller, model, request, true));
  if (!is_gradient) {
    return Json::array({ForJson(
        std::inner_product(factors.begin(), factors.end(), density.gradient.begin(), 0.0))});
  }
  for (double& slope : density.gradient) slope = ForJson(slope * factors[0]);
  return Json(density.gradient);
}

absl::StatusOr<Json> ListNames(Service& service, const Caller& caller) {
  ASSIGN_OR_RETURN(const v1::ModelList list, service.ListModels(caller, {}));
  std::vector<std::string> names;
  for (const auto& [name, id] : list.ids_by_name()) names.push_back(name);
  std::ranges::sort(names);
  for (const v1::ModelInfo& model : list.models()) names.push_back(model.id());
  return Json{{"protocolVersion", 1.0}, {"models", names}};
}

absl::StatusOr<Json> Answer(Service& service, const Caller& caller, std::string_view call,
                            std::string_view body) {
  if (call == "Info") return ListNames(service, caller);
  const Json request = Json::parse(body, nullptr, false);
  if (!request.is_object()) return BadInput("the body is not a JSON object");
  const Json& name = Member(request, "name");
  if (!name.is_string()) return BadInput("the request has no model's name");
  v1::Id reference;
  reference.set_id(name.get<std::string>());
  ASSIGN_OR_RETURN(const v1::ModelInfo model, service.GetModel(caller, reference));

  if (call == "ModelInfo") {
    return Json{{"support",
                 {{"Evaluate", true},
                  {"Gradient", true},
                  {"ApplyJacobian", true},
                  {"ApplyHessian", false}}}};
  }
  if (call == "InputSizes") return Json{{"inputSizes", Json::array({model.parameters_size()})}};
  if (call == "OutputSizes") return Json{{"outputSizes", Json::array({1})}};
  if (call == "Evaluate") {
    ASSIGN_OR_RETURN(const Density density, DensityAt(service, caller, model, request, false));
    return Json{{"output", Json::array({Json::array({ForJson(density.value)})})}};
  }
  if (call == "ApplyHessian") return absl::UnimplementedError("there are no second derivatives");
  ASSIGN_OR_RETURN(const Json output,
                   Derivative(service, caller, model, request, call == "Gradient"));
  return Json{{"output", output}};
}

std::pair<int, const char*> HttpStatusAndType(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
      return {400, "InvalidInput"};
    case absl::StatusCode::kNotFound:
      return {400, "ModelNotFound"};
    case absl::StatusCode::kUnimplemented:
      return {400, "UnsupportedFeature"};
    case absl::StatusCode::kUnauthenticated:
      return {401, "Unauthenticated"};
    case absl::StatusCode::kPermissionDenied:
      return {403, "Forbidden"};
    case absl::StatusCode::kResourceExhausted:
      return {413, "OverLimit"};
    case absl::StatusCode::kUnavailable:
      return {503, "Unavailable"};
    default:
      return {500, "InternalError"};
  }
}

}  // namespace

absl::StatusOr<std::string> AnswerUmBridge(Service& service, const Caller& caller,
                                           std::string_view call, std::string_view body) {
  ASSIGN_OR_RETURN(const Json answer, Answer(service, caller, call, body));
  return Dump(answer);
}

HttpError ToHttpError(const absl::Status& status) {
  const auto [code, type] = HttpStatusAndType(status.code());
  return {code, Dump({{"error", {{"type", type}, {"message", std::string(status.message())}}}})};
}

}  // namespace steelyard::server
