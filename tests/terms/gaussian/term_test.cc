#include <cmath>
#include <numbers>

#include "core/analysis/predict/predict.h"
#include "tests/terms/gaussian/models.h"

namespace steelyard::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// Each case runs on both solvers. A second input that never varies makes the problem dense.
class AwkwardInput : public ::testing::TestWithParam<bool> {
 protected:
  static Sketch Case(const std::string& rows, const std::string& kernel = "matern32(1)",
                     const std::string& variance = "0.01") {
    return {.term = Cat("x = ", GetParam() ? "['t']" : "['t', '0']", "\nkernel = '", kernel,
                        "'\nvariance = '", variance, "'"),
            .data = "t,y\n" + rows};
  }
};

INSTANTIATE_TEST_SUITE_P(Gaussian, AwkwardInput, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "Linear" : "Dense"; });

TEST_P(AwkwardInput, Unsorted) {
  const ModelPointer model = Must(Case("2,1\n0,-1\n1,0.5\n").Build());
  EXPECT_THAT(model->info().terms(0).solver(), StartsWith(GetParam() ? "linear" : "dense"));
  EXPECT_NEAR(model->LogLikelihood({}, {}), -3.8608347336, 1e-10);
}

TEST_P(AwkwardInput, Repeated) {
  const std::string rows = "0,1\n1,-1\n1,0.5\n";
  EXPECT_NEAR(Case(rows).At(), -57.7655769783, 1e-10);
  ExpectBadInput(Case(rows, "matern32(1)", "0").Build(), "data.csv:3 and data.csv:4", "same `x`");
}

TEST_P(AwkwardInput, UnitsAndOriginOfTime) {
  EXPECT_NEAR(Case("0,1\n1,-1\n2,0.5\n").At(), -5.268325, 1e-6);
  EXPECT_NEAR(Case("0,1\n1000,-1\n2000,0.5\n", "matern32(1000)").At(), -5.268325, 1e-6);
  EXPECT_NEAR(Case("2457000,1\n2457001,-1\n2457002,0.5\n").At(), -5.268325, 1e-6);
}

TEST_P(AwkwardInput, TinyUnitsOfY) {
  const double value = Case("0,1e-30\n1,-1e-30\n2,0.5e-30\n", "1e-60 * matern32(1)", "1e-62").At();
  EXPECT_NEAR(value + 3 * std::log(1e-30), -5.268325, 1e-6);
}

TEST_P(AwkwardInput, OverdampedAcrossALongGap) {
  EXPECT_NEAR(Case("0,1\n1,-1\n1000,0.5\n", "sho(2 * pi, 0.3)").At(), -7.1612141271, 1e-10);
}

TEST_P(AwkwardInput, CriticalDamping) {
  Sketch sketch = Case("0,1\n1,-1\n2,0.5\n", "sho(2 * pi, q)");
  sketch.parameters = {"q"};
  const ModelPointer model = Must(sketch.Build());
  const double difference = (sketch.At({0.50001}) - sketch.At({0.49999})) / 2e-5;
  EXPECT_NEAR(difference, 1.49, 0.005);
  for (const double q : {0.5 - 1e-10, 0.5, 0.5 + 1e-10}) {
    EXPECT_NEAR(GradientAt(*model, {q})[0], difference, 1e-7);
  }
}

TEST_P(AwkwardInput, MissingAndInfiniteCells) {
  ExpectBadInput(Case("0,1\n1,nan\n2,0.5\n").Build(), "data.csv:3", "column 'y'");
  ExpectBadInput(Case("0,1\n1,-1\n,0.5\n").Build(), "data.csv:4", "column 't'");
  ExpectBadInput(Case("0,1\n1,inf\n2,0.5\n").Build(), "terms.g.y", "is inf", "data.csv:3");
  ExpectBadInput(Case("0,1\n1,-1\n-inf,0.5\n").Build(), "terms.g.x[0]", "data.csv:4");
}

TEST_P(AwkwardInput, ABadPointIsMinusInfinityAndExplained) {
  Sketch sketch = Case("0,1\n1,-1\n1,0.5\n", "a * matern32(scale)", "v");
  sketch.parameters = {"a", "scale", "v"};
  const ModelPointer model = Must(sketch.Build());
  const auto expect_rejected = [&](const std::vector<double>& point, const char* cause) {
    EXPECT_EQ(model->LogLikelihood(point, {}), -kInfinity);
    EXPECT_THAT(GradientAt(*model, point), ::testing::Each(0));
    EXPECT_THAT(model->Explain(point), HasSubstr(cause));
    ExpectBadInput(Predict(*model, {}, nullptr, std::vector(1, point)), "at this point");
  };
  expect_rejected({1, 1, 0}, "no variance to table 'data', data.csv:4");
  expect_rejected({-1, 1, 0.01}, "not positive definite");
  expect_rejected({1, -1, 0.01}, "out of range");
  expect_rejected({1, 0, 0.01}, "out of range");
  expect_rejected({1, 1, -0.01}, "variance is -0.01");
  expect_rejected({1, 1, kInfinity}, "variance is inf");
  EXPECT_NEAR(model->LogLikelihood({{1, 1, 0.01}}, {}), -57.7655769783, 1e-10);
}

// The repeated row puts a distance of 0 off the diagonal too.
TEST_P(AwkwardInput, GradientOfEveryKernelMatchesDifferences) {
  for (const char* kernel :
       {"exp_squared(a)", "matern12(a)", "matern32(a)", "matern52(a)", "rational_quadratic(a, b)",
        "periodic(a, b)", "cosine(a)", "sho(a, b)", "sho(a, b / 9)", "rotation(a, b, c, b * c)",
        "(b + c * matern52(a)) * cosine(c) / a + sho(a, a) * sho(a, a)"}) {
    Sketch sketch = Case("0,1\n1.3,-1\n0,0.5\n-0.4,2\n", kernel, "c^2 * (2 + t)");
    sketch.term += "\nmean = 'a * sin(b * t)'\nweight = 3";
    sketch.parameters = {"a", "b", "c"};
    const ModelPointer model = Must(sketch.Build());
    const std::vector point = {1.7, 2.1, 0.6};
    const std::vector<double> gradient = GradientAt(*model, point);
    for (size_t i = 0; i < point.size(); ++i) {
      std::vector<double> above = point;
      std::vector<double> below = point;
      above[i] += 1e-6;
      below[i] -= 1e-6;
      const double rise = model->LogLikelihood(above, {}) - model->LogLikelihood(below, {});
      EXPECT_NEAR(gradient[i], rise / 2e-6, 1e-6) << kernel << ", parameter " << i;
    }
  }
}

// Two rows at distance 5, each with variance 1 + 1 and residual 1.
TEST(Kernels, HaveTheirDefinedValues) {
  const double s3 = std::sqrt(3) * 2.5;
  const double s5 = std::sqrt(5) * 2.5;
  const double pi = std::numbers::pi;
  for (const auto& [kernel, k] : std::vector<std::pair<std::string, double>>{
           {"exp_squared(2)", std::exp(-2.5 * 2.5 / 2)},
           {"matern12(2)", std::exp(-2.5)},
           {"matern32(2)", (1 + s3) * std::exp(-s3)},
           {"matern52(scale = 2)", (1 + s5 + s5 * s5 / 3) * std::exp(-s5)},
           {"rational_quadratic(2, 3)", std::pow(1 + 2.5 * 2.5 / 6, -3)},
           {"periodic(7, 3, x = u)", std::exp(-3 * std::pow(std::sin(pi * 3 / 7), 2))},
           {"cosine(7, x = v)", std::cos(2 * pi * 4 / 7)}}) {
    const Sketch sketch{.term = Cat("x = ['u', 'v']\nvariance = '1'\nkernel = '", kernel, "'"),
                        .data = "u,v,y\n1,1,1\n4,5,1\n"};
    EXPECT_NEAR(sketch.At(), -1 / (2 + k) - std::log(4 - k * k) / 2 - std::log(2 * pi), 1e-14)
        << kernel;
  }
}

TEST(Kernels, MayBeNamedUnderDefine) {
  const Sketch named{
      .term = KernelOfT("2 * (slow + fast)"),
      .more = "[define]\nslow = 'matern32(long)'\nlong = '3'\nfast = 'cosine(1.1) / 4'"};
  EXPECT_NEAR(named.At(), Sketch{KernelOfT("2 * matern32(3) + 0.5 * cosine(1.1)")}.At(), 1e-13);
}

// The argument `long` hides the definition from the body alone.
TEST(Kernels, MayBeFunctions) {
  const std::string functions =
      "[define]\nlong = '3'\nslow = 'matern12(long)'\n'twice(a)' = '2 * a'\n"
      "'spots(long, p = 2 * long)' = 'slow * exp_squared(long) * cosine(p)'\n"
      "'forever(a)' = 'cosine(a) * forever(a)'";
  const Sketch called{.term = KernelOfT("spots(twice(long)) + twice(twice(spots(1, p = 5) / 2))"),
                      .more = functions};
  const Sketch plain{
      KernelOfT("matern12(3) * (exp_squared(6) * cosine(12) + 2 * exp_squared(1) * cosine(5))")};
  EXPECT_NEAR(called.At(), plain.At(), 1e-13);
  ExpectBadInput(Sketch{.term = KernelOfT("forever(1)"), .more = functions}.Build(),
                 "in terms of itself");
}

TEST(Kernels, MistakesAreNamed) {
  const auto build = [](const std::string& kernel, const std::string& more = "") {
    return Sketch{.term = KernelOfT(kernel), .more = more}.Build();
  };
  ExpectBadInput(build("2 * matern_32(1)"), "terms.g.kernel", "did you mean 'matern32'");
  ExpectBadInput(build("sho(1)"), "sho(period, q) is missing 'q'");
  ExpectBadInput(build("matern32(-1)"), "must be positive");
  ExpectBadInput(build("rotation(1, 0, 1, 1)"), "must be positive");
  ExpectBadInput(build("matern32(t)"), "may not read a column");
  ExpectBadInput(build("matern32(cosine(1))"), "expected a number");
  ExpectBadInput(build("3"), "expected a kernel");
  for (const char* kernel :
       {"matern32(1) - cosine(1)", "1 / cosine(1)", "exp(cosine(1))", "cosine(1)^2"}) {
    ExpectBadInput(build(kernel), "can only be added");
  }
  ExpectBadInput(build("k", "[define]\nk = 'cosine(1) + k'"), "in terms of itself");

  std::string doubling = "[define]\nk0 = 'cosine(1)'\n";
  for (int i = 1; i <= 60; ++i) doubling += Cat("k", i, " = 'k", i - 1, " + k", i - 1, "'\n");
  ExpectError(build("k60", doubling), absl::StatusCode::kResourceExhausted, "at most 256");
}

TEST(GaussianTerm, MistakesAreNamed) {
  ExpectBadInput(Sketch{"mean = '0'"}.Build(), "at least one of");
  ExpectBadInput(Sketch{"kernel = 'cosine(1)'"}.Build(), "needs `x`");
  ExpectBadInput(Sketch{"variance = '1.5 - t'"}.Build(), "terms.g.variance", "-0.5", "data.csv:4");
  ExpectBadInput(Sketch{"variance = 't'"}.Build(), "is 0", "data.csv:2");
  ExpectBadInput(Sketch{KernelOfT("cosine(5)", "0")}.Build(), "not positive definite",
                 "data.csv:4");
}

TEST(GaussianTerm, WithoutAKernelIsASumOfNormals) {
  const Sketch sketch{.term = "mean = 'a * t'\nvariance = 'b + t'",
                      .parameters = {"a", "b"},
                      .more =
                          "[terms.r]\nkind = 'rows'\ndata = 'data'\nlog_density = '-normal_lpdf(y, "
                          "a * t, sqrt(b + t))'"};
  const ModelPointer difference = Must(sketch.Build());
  EXPECT_NEAR(difference->LogLikelihood({{0.3, 0.7}}, {}), 0, 1e-14);
  EXPECT_THAT(GradientAt(*difference, {0.3, 0.7}), AllNear({0, 0}, 1e-14));
}

TEST(GaussianTerm, RefusesADenseProblemTooLargeForMemory) {
  const auto build = [](const std::string& kernel) {
    return BuildFrom(LoadModelText(
        Cat("[tables.data]\nsimulate = 100_000\ncolumns = ['t = row', 'y ~ normal(0, 1)']\n"
            "[terms.g]\nkind = 'gaussian'\ndata = 'data'\ny = 'y'\nmean = '0'\n",
            KernelOfT(kernel))));
  };
  ExpectError(build("exp_squared(1)"), absl::StatusCode::kResourceExhausted, "100000 rows", "80",
              "matern12, matern32, matern52, cosine, sho and rotation");
  EXPECT_LT(Must(build("matern52(1)"))->info().evaluation_bytes(), 50 * 100'000);
}

// A matrix of ones is a constant kernel.
TEST(FixedCovariance, IsCutWithItsRowsAndAddsToTheKernel) {
  const Sketch cut{.term = KernelOfT("a * matern32(1)") + "\ncovariance = 'm'",
                   .data = "t,y\n0,1\n9,\n1,-1\n2,0.5\n",
                   .parameters = {"a"},
                   .where = "t < 5",
                   .matrix = "1 7 1 1\n8 9 8 8\n1 7 1 1\n1 7 1 1\n"};
  const Sketch plain{.term = KernelOfT("1 + a * matern32(1)"), .parameters = {"a"}};
  EXPECT_NEAR(cut.At({0.4}), plain.At({0.4}), 1e-12);
  EXPECT_THAT(GradientAt(*Must(cut.Build()), {0.4}),
              AllNear(GradientAt(*Must(plain.Build()), {0.4}), 1e-11));
}

TEST(FixedCovariance, FaultsAreRefusedByName) {
  const auto build = [](const std::string& matrix, const std::string& variance = "0") {
    return Sketch{.term = Cat("covariance = 'm'\nvariance = '", variance, "'"),
                  .parameters = {"a"},
                  .matrix = matrix}
        .Build();
  };
  Must(build("2 0.3333333 0\n0.3333334 2 0\n0 0 2\n"));
  ExpectBadInput(build("2 0\n0 2\n"), "'m' is 2 x 2", "has 3 rows");
  ExpectBadInput(build("2 0 0\n0 2 0.5\n0 0.501 2\n"), "'m' is not symmetric",
                 "0.5 in row 2, column 3");
  ExpectBadInput(build("2 0 0\n0 2 0\n0 0 inf\n"), "row 3, column 3");
  for (const char* variance : {"0", "a^2"}) {
    ExpectBadInput(build("1 2 0\n2 1 0\n0 0 1\n", variance), "'m'", "not positive definite");
  }
  ExpectBadInput(build("1 1 1\n1 1 1\n1 1 1\n"), "'m'", "not positive definite");
  ExpectBadInput(Sketch{"covariance = 'data'"}.Build(), "not a square matrix");
}

}  // namespace
}  // namespace steelyard::testing
