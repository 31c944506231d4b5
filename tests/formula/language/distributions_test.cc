#include <cmath>

#include "absl/strings/str_split.h"
#include "core/formula/runtime/scalar_function.h"
#include "tests/formula/workbench.h"
#include "tests/support/paths.h"

namespace steelyard::testing {
namespace {

struct Known {
  std::string name;
  std::string arguments;
  // x, then the log-density and the log CDF there.
  std::array<std::array<double, 3>, 2> points;
};

// From SciPy; the split normal by its quadrature.
const std::vector<Known> kKnown = {
    {"normal",
     "1, 2",
     {{{0.3, -1.673335713765, -1.01288602782}, {-90, -1036.737085714, -1039.862133311}}}},
    {"half_normal",
     "2",
     {{{0.3, -0.9301885332047, -2.126655716553}, {9, -11.0439385332, -6.79536933793e-06}}}},
    {"split_normal",
     "0.3, 0.5, 2",
     {{{-0.4, -2.122082084519, -3.432605584862}, {2, -1.503332084519, -0.3801776514916}}}},
    {"skew_normal",
     "1, 2, -3",
     {{{0.3, -1.139019045491, -0.3443748739067}, {2.5, -5.604503914358, -0.0007803308874798}}}},
    {"log_normal",
     "0.2, 0.7",
     {{{0.3, -1.369657759722, -3.796667630179}, {9, -6.829800424067, -0.002166563980327}}}},
    {"student_t",
     "3.5, 1, 2",
     {{{0.3, -1.760023981933, -0.9856869940761}, {-90, -16.04741023609, -12.78793173291}}}},
    {"cauchy",
     "1, 2",
     {{{3, -2.531024246969, -0.2876820724518}, {-90, -9.47378463515, -4.962603189264}}}},
    {"half_cauchy",
     "2",
     {{{0.3, -1.166980494784, -2.356130557878}, {9, -4.20108678122, -0.1499035154493}}}},
    {"uniform",
     "-1, 2",
     {{{0.3, -1.098612288668, -0.8362480242006}, {1.9, -1.098612288668, -0.03390155167568}}}},
    {"log_uniform",
     "0.1, 20",
     {{{0.3, -0.4634164878155, -1.573341464525}, {9, -3.864613869478, -0.1633541917418}}}},
    {"exponential",
     "2",
     {{{0.3, 0.09314718055995, -0.7958703683463}, {9, -17.30685281944, -1.522997986069e-08}}}},
    {"gamma",
     "2.5, 2",
     {{{0.3, -0.957774125562, -2.898194848668}, {4, -4.472373377393, -0.006867602009779}}}},
    {"inverse_gamma",
     "2.5, 2",
     {{{0.3, -1.004576770599, -3.889895536309}, {4, -3.903845182993, -0.03815287931364}}}},
    {"beta",
     "2.5, 0.7",
     {{{0.3, -1.359102013157, -3.512776363793}, {0.9, 0.8725894645618, -0.4717136137951}}}},
    {"power_law",
     "-2.35, 2, 50",
     {{{2.5, -0.9043798984197, -1.333628952173}, {30, -6.743910525421, -0.0131287230609}}}},
    {"power_law",
     "-1, 0.1, 20",
     {{{0.3, -0.4634164878155, -1.573341464525}, {9, -3.864613869478, -0.1633541917418}}}},
    {"power_law",
     "1.5, 0, 2",
     {{{0.3, -2.622536426015, -4.742799962215}, {1.9, 0.1462036097329, -0.1282332359689}}}},
    {"poisson", "3.5", {{{0, -3.5, -3.5}, {7, -3.255820581598, -0.0271029101688}}}},
    {"bernoulli", "0.3", {{{0, -0.3566749439387, -0.3566749439387}, {1, -1.203972804326, 0}}}},
};

TEST(Distributions, MatchSciPy) {
  for (const Known& known : kKnown) {
    for (const auto& [x, log_density, log_cdf] : known.points) {
      Workbench bench({Column{.name = "x", .numbers = {x}}});
      for (const auto& [suffix, expected] :
           {std::pair("_lpdf", log_density), std::pair("_lcdf", log_cdf)}) {
        // Adding a parameter sends the formula through the vector code.
        const std::string text =
            Cat(known.name, suffix, known.name == "poisson" ? "(x, a + " : "(x + a, ",
                known.arguments, ")");
        EXPECT_NEAR(bench.Evaluate(text)[0], expected, 1e-10 * std::abs(expected) + 1e-15)
            << text << " at " << x;
      }
    }
  }
}

// Each line of the file is a function, its arguments, and its value and derivatives.
TEST(Distributions, MatchMpmathInBothTails) {
  const auto numbers = [](const std::string& text) {
    Values values;
    for (const absl::string_view word : absl::StrSplit(text, ' '))
      values.push_back(std::strtod(std::string(word).c_str(), nullptr));
    return values;
  };
  std::map<std::string, std::vector<std::pair<Values, Values>>> cases;
  for (const absl::string_view line :
       absl::StrSplit(ReadFile(SourcePath("tests/formula/language/mpmath_grid.csv")), '\n',
                      absl::SkipEmpty())) {
    const std::vector<std::string> cells = absl::StrSplit(line, ',');
    cases[cells[0]].emplace_back(numbers(cells[1]), numbers(cells[2]));
  }
  ASSERT_EQ(cases.size(), 3 * (Distributions().size() - 1));

  for (const auto& [name, points] : cases) {
    const bool discrete = name.starts_with("poisson") || name.starts_with("bernoulli");
    const std::string rest = std::string(", a, b, c").substr(0, 3 * points[0].first.size() - 3);
    for (const auto& [arguments, expected] : points) {
      // The parameters a, b and c are the distribution's arguments, and d is x.
      Values point(4, arguments[0]);
      std::copy(arguments.begin() + 1, arguments.end(), point.begin());
      const auto expect_right = [&](double value, const Values& gradient, size_t first) {
        const auto near = [&](double result, size_t i) {
          EXPECT_TRUE(result == expected[i] ||
                      std::abs(result - expected[i]) <= 1e-9 * std::abs(expected[i]) + 1e-150)
              << name << ::testing::PrintToString(arguments) << ", output " << i << ": " << result
              << " is off by " << result / expected[i] - 1 << (first == 0 ? "" : ", over rows");
        };
        near(value, 0);
        for (size_t i = first; std::isfinite(expected[0]) && i < arguments.size(); ++i)
          near(gradient[i == 0 ? 3 : i - 1], i + 1);
      };
      Workbench bench({Column{.name = "x", .numbers = {arguments[0]}}});
      bench.scope.parameters["d"] = discrete ? Variable{.value = point[3]} : Variable{.index = 3};
      const NodeId root = Must(bench.Bind(Cat(name, "(d", rest, ")")));
      Values gradient(4);
      const double value =
          Must(ScalarFunction::WithGradient(bench.graph, {{root}})).Evaluate(point, 1, gradient);
      expect_right(value, gradient, discrete ? 1 : 0);
      OnEveryTarget([&] {
        const RowFunction function = bench.Stage(Cat(name, "(x", rest, ")"));
        expect_right(bench.Evaluate(function, point)[0], bench.Gradient(function, point), 1);
      });
    }
  }
}

TEST(Distributions, KeepTheirDigitsWhereLibrariesUnderflow) {
  const std::vector<std::pair<std::string, double>> cases = {
      {"skew_normal_lcdf(-3, 0, 1, 5 + a)", -125.222289},
      {"skew_normal_lcdf(-1, 0, 1, 10 + a)", -58.591263},
      {"gamma_lcdf(10, 500, 1 + a)", -1470.017751},
      {"poisson_lcdf(3, 900 + a)", -881.381240},
      {"student_t_lpdf(1, 1e17 + a, 0, 1)", -1.418939}};
  for (const auto& [text, expected] : cases)
    EXPECT_NEAR(Workbench().Evaluate(text)[0], expected, 1e-6) << text;
}

TEST(Distributions, QuantilesInvertTheirCdfs) {
  for (const Known& known : kKnown) {
    Graph graph;
    const Scope scope;
    const BoundDistribution bound = Must(Binder(graph, scope)
                                             .BindDistribution(Must(Formula::Parse(
                                                 Cat(known.name, "(", known.arguments, ")"), ""))));
    const auto cdf = [&](double x) {
      return std::exp(graph[bound.LogCdf(graph, graph.Constant(x))].value);
    };
    for (const double p : {1e-6, 0.1, 0.5, 0.77, 0.999}) {
      const double x = graph[bound.Quantile(graph, graph.Constant(p))].value;
      if (bound.distribution->discrete) {
        EXPECT_TRUE(cdf(x - 1) < p && p <= cdf(x)) << known.name << " at " << p;
      } else {
        EXPECT_NEAR(cdf(x), p, 1e-8 * p) << known.name;
      }
    }
  }
}

TEST(Distributions, HaveRightGradients) {
  Workbench bench({Spread("x", 0.31, 0.9, 20)});
  for (const char* text : {"normal_#(x, a, b)",
                           "normal_#(-60 * x, a, b)",
                           "half_normal_#(x * a, b)",
                           "split_normal_#(x, a, b, c)",
                           "skew_normal_#(x, a, b, c)",
                           "skew_normal_#(x, a, b, c - 2)",
                           "log_normal_#(x, a, b)",
                           "student_t_#(x, c, a, b)",
                           "cauchy_#(x, a, b)",
                           "half_cauchy_#(x, b)",
                           "uniform_#(x, a - 1, b)",
                           "log_uniform_#(x, a / 3, b)",
                           "exponential_#(x, b)",
                           "gamma_#(x * a, c, b)",
                           "inverse_gamma_#(x, c, b)",
                           "beta_#(x * a, b, c)",
                           "power_law_#(x, -c, a / 3, b)",
                           "power_law_#(x, c - 3, a / 3, b)",
                           "power_law_#(x, c - 2, 0, b)",
                           "poisson_#(floor(5 * x) - 1, b)",
                           "bernoulli_#(0 * x, a)",
                           "bernoulli_lpdf(x > 0.5, a)"}) {
    for (const char* kind : {"lpdf", "lcdf", "lccdf"}) {
      std::string formula = text;
      if (const size_t mark = formula.find('#'); mark != std::string::npos)
        formula.replace(mark, 1, kind);
      bench.ExpectRightGradient(formula, {0.6, 1.3, 2});
    }
  }
}

TEST(Distributions, VanishOutsideTheirSupportAndRefuseNonsense) {
  Workbench bench;
  for (const char* text :
       {"half_normal_lpdf(-1, 1)", "log_normal_lpdf(0, 0, 1)", "uniform_lpdf(3, 0, 1)",
        "gamma_lpdf(-1, 1, 1)", "beta_lpdf(2, 1, 1)", "poisson_lpdf(1, 0)", "bernoulli_lpdf(1, 0)",
        "power_law_lpdf(9, 1, 1, 2)", "exponential_lcdf(-1, 1)"}) {
    EXPECT_EQ(bench.Constant(text), -kInfinity) << text;
  }
  for (const char* text :
       {"normal_lpdf(0, 0, -1)", "split_normal_lpdf(0, 0, -1, 2)", "gamma_lpdf(1, -0.5, 1)",
        "beta_lpdf(0.5, -0.5, 1)", "poisson_lpdf(0, -1)", "uniform_lpdf(0, 1, -1)"}) {
    EXPECT_TRUE(std::isnan(bench.Constant(text))) << text;
  }
  // Fixed counts like these are refused, but a parameter may wander there.
  for (const char* text : {"bernoulli_lpdf(a, 0.5)", "poisson_lpdf(a, 3)", "poisson_lpdf(b, 3)"})
    EXPECT_EQ(bench.Evaluate(text, {2.5, -1, 0})[0], -kInfinity) << text;
  EXPECT_EQ(bench.Constant("poisson_lpdf(0, 0) + gamma_lpdf(0, 1, 1) + beta_lpdf(1, 1, 1)"), 0);
}

}  // namespace
}  // namespace steelyard::testing
