#include "core/analysis/posterior.h"
#include "core/infer/counting_density.h"
#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

TEST(Batch, GivesTheBitsOfEvaluate) {
  const auto model = Must(TryModel(R"toml(
parameters = { a = "normal(0, 1)", b = "exponential(2)" }
terms.t = { kind = "rows", log_density = "log(a) - b^2" }
)toml"));
  const Posterior posterior(*model, Posterior::Form::kDensity);
  // The prior vanishes at the second, and the likelihood is undefined at the last.
  std::vector<Point> points = {
      {{0.5, 0.1}, Values(2)}, {{1e200, 0}, Values(2)}, {{0.7, -1}}, {{-1, 0}, Values(2)}};
  posterior.EvaluateTogether(points, {});
  const CountingDensity counted(posterior);
  for (const Point& point : points) {
    Values gradient(point.gradient.size());
    EXPECT_EQ(point.log_density, counted.Evaluate(point.position, gradient, {}));
    EXPECT_EQ(point.gradient, gradient);
  }
  EXPECT_EQ(counted.counts().rejected, 2);
}

}  // namespace
}  // namespace steelyard::testing
