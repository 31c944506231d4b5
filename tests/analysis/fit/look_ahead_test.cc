#include "core/analysis/posterior.h"
#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

TEST(LookAhead, GivesTheBitsOfEvaluateAndCountsNothing) {
  const auto model = Must(TryModel(R"toml(
parameters = { a = "normal(0, 1)", b = "exponential(2)" }
terms.t = { kind = "rows", log_density = "log(a) - b^2" }
)toml"));
  const Posterior posterior(*model, Posterior::Form::kDensity);
  // The prior vanishes at the second, and the likelihood is undefined at the last.
  std::vector<Point> points = {
      {{0.5, 0.1}, Values(2)}, {{1e200, 0}, Values(2)}, {{0.7, -1}}, {{-1, 0}, Values(2)}};
  posterior.EvaluateAhead(points, {});
  EXPECT_EQ(posterior.counts().gradients + posterior.counts().values, 0);
  for (const Point& point : points) {
    Values gradient(point.gradient.size());
    EXPECT_EQ(point.log_density, posterior.Evaluate(point.position, gradient, {}));
    EXPECT_EQ(point.gradient, gradient);
  }
  EXPECT_EQ(posterior.counts().rejected, 2);
}

}  // namespace
}  // namespace steelyard::testing
