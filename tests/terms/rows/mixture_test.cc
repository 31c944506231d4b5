// A mixture is summed as densities where that is accurate, and as log-densities elsewhere.
#include <cmath>
#include <numbers>

#include "absl/strings/str_format.h"
#include "core/base/random.h"
#include "tests/model/models.h"
#include "tests/support/targets.h"

namespace steelyard::testing {
namespace {

constexpr const char* kMixture = R"toml(
  tables.t = "t.csv"
  parameters = { mu = "flat()", scatter = "flat()", share = "flat()", wide = "flat()" }
  [terms.t]
  kind = "rows"
  data = "t"
  log_density = """logaddexp(log1p(-share) + normal_lpdf(y, mu, sqrt(error^2 + scatter^2)),
                             log(share) + normal_lpdf(y, 0, wide))"""
)toml";

long double LogNormal(long double x, long double sd) {
  return -x * x / (2 * sd * sd) - std::log(sd * std::sqrt(2 * std::numbers::pi_v<long double>));
}

void ExpectRightSum(const Values& ys, double unit, const Values& point) {
  const double error = 0.3 * unit;
  std::string csv = "y,error\n";
  long double expected = 0;
  for (const double y : ys) {
    csv += absl::StrFormat("%.17g,%.17g\n", y * unit, error);
    const long double a =
        std::log1p(-point[2]) + LogNormal(y * unit - point[0], std::hypot(error, point[1]));
    const long double b = std::log(point[2]) + LogNormal(y * unit, point[3]);
    expected += std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  }
  OnEveryTarget([&] {
    const auto model = Must(TryModel(kMixture, {{"t.csv", csv}}));
    EXPECT_NEAR(model->LogLikelihood(point, {}), expected,
                1e-13 * (ys.size() + std::abs(expected)));
    if (unit == 1 && point[2] > 0) ExpectRightGradient(*model, point);
  });
}

Values Normals(size_t count) {
  Random random(count, Purpose::kTest);
  Values values(count);
  for (double& value : values) value = random.Normal();
  return values;
}

TEST(Mixture, IsRightForAnyNumberOfRows) {
  for (const size_t rows : {1, 7, 8, 511, 513, 1500})
    ExpectRightSum(Normals(rows), 1, {0.1, 0.5, 0.2, 3});
}

TEST(Mixture, IsRightWithARowFarFromEveryPart) {
  for (const double outlier : {55.0, 70.0, 130.0, 1000.0}) {
    for (const size_t place : {0, 600, 602}) {
      Values ys = Normals(603);
      ys[place] = outlier;
      ExpectRightSum(ys, 1, {0.1, 0.5, 0.2, 3});
    }
  }
}

TEST(Mixture, KeepsTheSlopeByATinyShare) {
  const auto model = Must(TryModel(kMixture, {{"t.csv", "y,error\n5,1\n"}}));
  const double expected = std::exp(LogNormal(5, 3) - LogNormal(5, 1)) - 1;
  for (const double share : {1e-20, 1e-49, 1e-51, 1e-160, 1e-300}) {
    Values gradient(4);
    model->LogLikelihood(Values{0, 0, share, 3}, gradient);
    EXPECT_NEAR(gradient[2], expected, 1e-11 * expected) << share;
  }
}

TEST(Mixture, IsRightInAnyUnitsAndWithAnEmptyPart) {
  for (const double unit : {1e-120, 1e-40, 1e-20, 1e20, 1e60, 1e120})
    ExpectRightSum(Normals(100), unit, {0.1 * unit, 0.5 * unit, 0.2, 3 * unit});
  ExpectRightSum(Normals(100), 1, {0.1, 0.5, 0, 3});
}

}  // namespace
}  // namespace steelyard::testing
