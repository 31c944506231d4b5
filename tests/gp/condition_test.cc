#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "core/gp/dense/dense_solver.h"
#include "core/gp/linear/linear_solver.h"
#include "tests/gp/reference.h"

namespace steelyard::gp {
namespace {

class EachSolver : public ::testing::TestWithParam<bool> {
 protected:
  static Conditional Condition(const Problem& problem, const Inputs& at, bool by_component,
                               size_t draws = 0) {
    std::vector<Random> streams;
    streams.reserve(draws);
    for (size_t draw = 0; draw < draws; ++draw) streams.emplace_back(1, Purpose::kTest, draw);
    const Query query{at, by_component, streams};
    if (GetParam()) {
      return LinearSolver(problem.kernel, problem.inputs).Condition(problem.operands(), query, {});
    }
    return DenseSolverOf(problem).Condition(problem.operands(), query, {});
  }

  static Problem ThreeComponents(size_t rows) {
    using enum Shape;
    return RandomProblem({{kMatern52}, {kOscillator, kOscillator}, {kExponential}}, rows, 1, 7);
  }
};

INSTANTIATE_TEST_SUITE_P(Gp, EachSolver, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "Linear" : "Dense"; });

TEST_P(EachSolver, MeansAndVariancesMatchTheTextbook) {
  const Problem problem = ThreeComponents(150);
  Random random(1, Purpose::kTest);
  Inputs at = RandomInputs(31, 1, random);
  at.coordinates[0][0] = -3;
  at.coordinates[0][1] = 1e4;
  at.coordinates[0][2] = problem.inputs.coordinates[0][3];
  const auto expect = [&](const Conditional& actual, size_t first, const Kernel& part) {
    const ReferenceProcess expected = ReferenceCondition(problem, part, at);
    for (size_t i = 0; i < at.rows; ++i) {
      EXPECT_NEAR(actual.means[first + i], expected.means[i], 1e-10);
      EXPECT_NEAR(actual.variances[first + i], expected.covariance[i][i], 1e-10);
    }
  };
  expect(Condition(problem, at, false), 0, problem.kernel);
  const Conditional components = Condition(problem, at, true);
  ASSERT_EQ(components.means.size(), 3 * at.rows);
  for (size_t c = 0; c < 3; ++c) expect(components, c * at.rows, problem.kernel.Component(c));
}

// Summing the components' draws tests their correlations with one another too.
TEST_P(EachSolver, JointDrawsHaveTheRightMeanAndCovariance) {
  constexpr size_t kDraws = 8000;
  const Problem problem = ThreeComponents(15);
  const Inputs at{5, {{10.2, 3, 10, 10.6, 25}}};
  const ReferenceProcess expected = ReferenceCondition(problem, problem.kernel, at);
  for (const bool by_component : {false, true}) {
    std::vector<double> means(at.rows);
    std::vector<double> products(at.rows * at.rows);
    for (const std::vector<double>& draw : Condition(problem, at, by_component, kDraws).draws) {
      std::vector<double> error = expected.means;
      for (size_t i = 0; i < draw.size(); ++i) error[i % at.rows] -= draw[i];
      for (size_t i = 0; i < at.rows; ++i) {
        means[i] += error[i] / kDraws;
        for (size_t j = 0; j < at.rows; ++j)
          products[i * at.rows + j] += error[i] * error[j] / kDraws;
      }
    }
    for (size_t i = 0; i < at.rows; ++i) {
      EXPECT_NEAR(means[i], 0, 4 * std::sqrt(expected.covariance[i][i] / kDraws));
      for (size_t j = 0; j < at.rows; ++j) {
        const double scale = expected.covariance[i][i] * expected.covariance[j][j];
        EXPECT_NEAR(products[i * at.rows + j], expected.covariance[i][j],
                    4 * std::sqrt(2 * scale / kDraws));
      }
    }
  }
}

TEST_P(EachSolver, DrawsAreSmoothOnAGridSoFineThatTheCovarianceIsSingular) {
  const Problem problem = RandomProblem({{Shape::kMatern52}}, 30, 1, 2);
  Inputs at{1500, {{}}};
  for (size_t i = 0; i < at.rows; ++i) at.coordinates[0].push_back(10 + 1e-4 * i);
  const Conditional result = Condition(problem, at, false, 3);
  for (const std::vector<double>& draw : result.draws) {
    for (size_t i = 1; i + 1 < at.rows; ++i) {
      ASSERT_NEAR(draw[i], result.means[i], 5 * std::sqrt(result.variances[i]));
      ASSERT_NEAR(draw[i - 1] + draw[i + 1], 2 * draw[i], 1e-5);
    }
  }
  EXPECT_NE(result.draws[0], result.draws[1]);
}

}  // namespace
}  // namespace steelyard::gp
