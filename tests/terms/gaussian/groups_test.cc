// Lags, scales and groups, in what a term gives beyond its likelihood and predictions.
// tests/python/test_gaussian.py checks those against NumPy.
#include <cmath>
#include <numbers>

#include "tests/terms/gaussian/models.h"

namespace steelyard::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Two bands of each of `stars` stars.
Sketch TwoBands(const std::string& kernel, size_t rows, size_t stars) {
  Sketch sketch{
      .term = Cat("x = ['t - lag * (band == \"r\")']\nvariance = '0.1 + a^2'\nkernel = '", kernel,
                  "'\nscale = 'if(band == \"r\", a, 1)'\n", stars > 1 ? "groups = 'star'" : ""),
      .data = "id,t,y,band,star\n",
      .parameters = {"lag", "a"}};
  for (size_t i = 0; i < rows; ++i) {
    sketch.data += Cat(i, ",", 10 * std::sin(3.0 * i), ",", std::cos(5.0 * i), ",",
                       i / stars % 2 == 0 ? "g" : "r", ",", i % stars, "\n");
  }
  return sketch;
}

// Leaving a row out changes the log-likelihood by that row's pointwise value.
void ExpectRightPointwise(Sketch sketch, const std::vector<double>& point) {
  const std::vector<double> pointwise = Must(sketch.Build())->term(0).Pointwise(point, {});
  const double whole = sketch.At(point);
  for (const size_t row : {0, 7, 18}) {
    sketch.where = Cat("id != ", row);
    EXPECT_NEAR(pointwise[row], whole - sketch.At(point), 1e-10) << sketch.term;
  }
}

TEST(GaussianGroups, PointwiseValuesLeaveOneOut) {
  for (const char* kernel : {"matern32(2)", "exp_squared(2)"}) {
    for (const size_t stars : {1, 2, 9}) {
      Sketch sketch = TwoBands(kernel, 40, stars);
      ExpectRightPointwise(sketch, {1.3, 0.6});
      sketch.term += "\nlog_det = false";
      ExpectRightPointwise(sketch, {1.3, 0.6});
    }
  }
  // These are diagonalised once, and factored once.
  for (const char* variance : {"a^2", "0.3"}) {
    Sketch sketch = TwoBands("", 40, 2);
    sketch.term = KernelOfT("exp_squared(2)", variance) + "\ngroups = 'star'";
    ExpectRightPointwise(sketch, {0, 0.6});
  }
}

TEST(GaussianGroups, GiveTheSameBitsWithAnyThreads) {
  ThreadPool pool(3);
  for (const char* kernel : {"matern32(2)", "exp_squared(2)"}) {
    const ModelPointer model = Must(TwoBands(kernel, 3000, 130).Build());
    const std::vector point = {1.3, 0.6};
    std::vector<double> gradient(2);
    EXPECT_EQ(model->LogLikelihood(point, gradient, {&pool}), model->LogLikelihood(point, {}));
    EXPECT_EQ(gradient, GradientAt(*model, point));
  }
}

TEST(GaussianGroups, ABadPointIsExplained) {
  for (const char* kernel : {"matern12(2)", "exp_squared(0.01)"}) {
    Sketch sketch = TwoBands(kernel, 40, 8);
    const ModelPointer model = Must(sketch.Build());
    EXPECT_THAT(model->Explain({{kInfinity, 1}}), HasSubstr("x[0] is"));
    // The last row repeats the first.
    sketch.data += "40,0,1,g,0\n";
    sketch.term = KernelOfT(kernel, "a") + "\ngroups = 'star'";
    EXPECT_THAT(Must(sketch.Build())->Explain({{0, 0}}), HasSubstr("data.csv:42"));
  }
}

TEST(GaussianGroups, RowsOfDifferentGroupsMayHaveTheSameInputs) {
  const Sketch sketch{.term = KernelOfT("matern32(1)", "0") + "\ngroups = 'y'",
                      .data = "t,y\n0,0\n0,1\n"};
  EXPECT_NEAR(sketch.At(), -0.5 - std::log(2 * std::numbers::pi), 1e-14);
}

TEST(GaussianGroups, EachBandAndGroupHasItsPlot) {
  const auto labels = [](const Sketch& sketch) {
    const ModelPointer model = Must(sketch.Build());
    const std::vector<std::vector<double>> draws = {{1.3, 0.6}};
    std::vector<std::string> found;
    for (const SeriesPlot& plot : Must(model->term(0).Draw(draws, {})).series) {
      found.push_back(plot.y_label);
      EXPECT_EQ(plot.x_label, "t");
      EXPECT_EQ(plot.bands.size(), 2);
    }
    return found;
  };
  EXPECT_THAT(labels(TwoBands("matern32(2)", 40, 1)), ElementsAre("y, band g", "y, band r"));
  EXPECT_THAT(labels(TwoBands("exp_squared(2)", 400, 20)),
              ElementsAre("y, band g, star 0", "y, band r, star 0", "y, band g, star 1",
                          "y, band r, star 1", "y, band g, star 2", "y, band r, star 2"));
}

}  // namespace
}  // namespace steelyard::testing
