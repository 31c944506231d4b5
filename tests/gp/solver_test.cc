#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "core/gp/dense/dense_solver.h"
#include "core/gp/groups/grouped_solver.h"
#include "core/gp/linear/linear_solver.h"
#include "tests/gp/reference.h"

namespace steelyard::gp {
namespace {

using enum Shape;
using Products = std::vector<std::vector<Shape>>;

// Between them they reach every size of the recursion.
const std::vector<Products> kLinearKernels = {
    {{kExponential}},
    {{kOscillator}},
    {{kMatern52}},
    {{kExponential}, {kExponential}, {}},
    {{kOscillator}, {kExponential}},
    {{kOscillator}, {kOscillator}, {kOscillator}},
    {{kOscillator}, {kOscillator, kExponential}, {kOscillator}, {}},
    {{kMatern52}, {kOscillator}},
    {{kOscillator, kOscillator}, {kMatern52}},
    {{kMatern52, kOscillator, kExponential}, {kOscillator}},
};

const std::vector<Products> kDenseKernels = {
    {{kExpSquared}},
    {{kRationalQuadratic}, {}},
    {{kExpSquared, kPeriodic}, {kMatern52, kRationalQuadratic, kOscillator}},
};

void ExpectClose(const std::vector<double>& actual, const std::vector<double>& expected,
                 double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_NEAR(actual[i], expected[i], tolerance * (1 + std::abs(expected[i]))) << "at " << i;
  }
}

void ExpectClose(const Evaluation& actual, const Evaluation& expected, double tolerance) {
  EXPECT_NEAR(actual.value, expected.value, tolerance);
  ExpectClose(actual.arguments, expected.arguments, tolerance);
  ExpectClose(actual.residuals, expected.residuals, tolerance);
  ExpectClose(actual.variances, expected.variances, tolerance);
}

// The textbook's value, and its central differences.
Evaluation Differences(Problem problem) {
  const auto by_each = [&](std::vector<double>& operand) {
    constexpr double kStep = 1e-6;
    std::vector<double> slopes;
    for (double& x : operand) {
      const double centre = x;
      x = centre + kStep;
      const double above = ReferenceLogLikelihood(problem);
      x = centre - kStep;
      slopes.push_back((above - ReferenceLogLikelihood(problem)) / (2 * kStep));
      x = centre;
    }
    return slopes;
  };
  return {ReferenceLogLikelihood(problem), by_each(problem.arguments), by_each(problem.residuals),
          by_each(problem.variances)};
}

Evaluation Dense(const Problem& p, const Execution& execution = {}) {
  return Evaluate(DenseSolverOf(p), p, execution);
}

Evaluation Linear(const Problem& p) { return Evaluate(LinearSolver(p.kernel, p.inputs), p); }

class EachInstructionSet : public ::testing::TestWithParam<int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Gp, EachInstructionSet,
                         ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return hwy::TargetName(info.param); });

TEST_P(EachInstructionSet, DenseGradientsMatchDifferences) {
  uint64_t seed = 0;
  for (const auto& kernels : {kDenseKernels, kLinearKernels}) {
    for (const Products& products : kernels) {
      const Problem problem = RandomProblem(products, 11, 1, ++seed);
      ExpectClose(Dense(problem), Differences(problem), 1e-7);
    }
  }
  const Problem spatial = RandomProblem({{kExpSquared}, {kMatern52, kExponential}}, 27, 3, 1);
  ExpectClose(Dense(spatial), Differences(spatial), 1e-7);
}

TEST_P(EachInstructionSet, DenseMatchesTheTextbookAtEverySize) {
  for (const size_t rows : {1, 2, 7, 8, 9, 16, 23, 24, 25, 50, 96, 97, 130, 203}) {
    const Problem problem = RandomProblem({{kExpSquared}}, rows, 1 + rows % 2, rows);
    EXPECT_NEAR(Dense(problem).value, ReferenceLogLikelihood(problem), 1e-10) << rows;
  }
}

TEST_P(EachInstructionSet, BothSolversAgreeOnRandomProblems) {
  uint64_t seed = 0;
  for (const Products& products : kLinearKernels) {
    for (const size_t rows : {1, 5, 43, 128, 129, 300}) {
      SCOPED_TRACE(++seed);
      const Problem problem = RandomProblem(products, rows, 1, seed);
      ExpectClose(Linear(problem), Dense(problem), 1e-9);
    }
  }
}

// The sizes leave some groups alone and some lanes empty, and pad the rest.
TEST_P(EachInstructionSet, GroupsAreTheSumOfTheirParts) {
  uint64_t seed = 0;
  for (const Products& products : kLinearKernels) {
    SCOPED_TRACE(++seed);
    Groups groups;
    uint32_t rows = 0;
    for (const size_t size : {3, 150, 21, 20, 1, 19, 20, 17, 48, 20, 2, 16, 18, 3, 3, 4}) {
      groups.emplace_back(size);
      for (uint32_t& row : groups.back()) row = rows++ * 7 % 365;
    }
    ASSERT_EQ(rows, 365);
    const Problem p = RandomProblem(products, rows, 1, seed);
    Evaluation expected{0, std::vector<double>(p.arguments.size()), p.residuals, p.variances};
    for (const std::vector<uint32_t>& group : groups) {
      const Evaluation part = Dense({p.kernel, p.inputs.Select(group), p.arguments,
                                     Gather(p.residuals, group), Gather(p.variances, group)});
      expected.value += part.value;
      for (size_t i = 0; i < p.arguments.size(); ++i) expected.arguments[i] += part.arguments[i];
      for (size_t i = 0; i < group.size(); ++i) {
        expected.residuals[group[i]] = part.residuals[i];
        expected.variances[group[i]] = part.variances[i];
      }
    }
    const auto alone = [&](std::span<const uint32_t> group) {
      return std::make_unique<DenseSolver>(p.kernel, group.size(), 1);
    };
    ExpectClose(Evaluate(*MakeDenseGroups(p.kernel, groups, true, alone), p), expected, 1e-9);
    ExpectClose(Evaluate(*MakeLinearGroups(p.kernel, groups, &p.inputs), p), expected, 1e-9);
  }
}

TEST(Oscillator, IsSmoothThroughCriticalDamping) {
  Problem problem = RandomProblem({{kOscillator}}, 12, 1, 3);
  double& damping = problem.arguments[problem.kernel.products[0].factors[0].form];
  damping = 1;
  const Evaluation critical = Differences(problem);
  for (const double offset : {0.0, 2e-16, -2e-16, 1e-12, -1e-12, 1e-9, -1e-9}) {
    damping = 1 + offset;
    ExpectClose(Linear(problem), critical, 1e-7);
    ExpectClose(Dense(problem), critical, 1e-7);
  }
  for (const double far : {1e-5, 0.99, 0.999, 1.001, 1.01, 30.0, 1000.0}) {
    damping = far;
    ExpectClose(Linear(problem), Differences(problem), 1e-6);
  }
}

TEST(Solvers, GiveTheSameValueWithAndWithoutTheGradient) {
  for (const Products& products : kLinearKernels) {
    const Problem p = RandomProblem(products, 200, 1, 5);
    EXPECT_EQ(LinearSolver(p.kernel, p.inputs).LogLikelihood(p.operands(), nullptr, {}).log_value,
              Linear(p).value);
    EXPECT_EQ(DenseSolverOf(p).LogLikelihood(p.operands(), nullptr, {}).log_value, Dense(p).value);
  }
}

// With the rows in order of time, both solvers have the same factor.
TEST(Solvers, WhitenTheResiduals) {
  Problem p = RandomProblem({{kOscillator}, {kExponential}}, 150, 1, 4);
  std::ranges::sort(p.inputs.coordinates[0]);
  std::vector<double> dense(150);
  std::vector<double> linear(150);
  ASSERT_TRUE(DenseSolverOf(p).Whiten(p.operands(), dense, {}));
  ASSERT_TRUE(LinearSolver(p.kernel, p.inputs).Whiten(p.operands(), linear, {}));
  ExpectClose(linear, dense, 1e-10);
  double log_value = ReferenceLogLikelihood(p);
  for (const double white : dense) log_value += white * white / 2;
  std::ranges::fill(p.residuals, 0);
  EXPECT_NEAR(log_value, ReferenceLogLikelihood(p), 1e-10);
}

TEST(Solvers, NameTheRowThatMakesKSingular) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Problem p = RandomProblem({{kExponential}, {kOscillator}}, 10, 1, seed);
    // Row 6 repeats row 3.
    p.variances[3] = p.variances[6] = 0;
    const DenseSolver dense = DenseSolverOf(p);
    const LinearSolver linear(p.kernel, p.inputs);
    for (const Solver* solver : std::vector<const Solver*>{&dense, &linear}) {
      const Likelihood likelihood = solver->LogLikelihood(p.operands(), nullptr, {});
      EXPECT_EQ(likelihood.log_value, -kInfinity);
      EXPECT_EQ(likelihood.singular_row, 6);
    }
  }
}

TEST(DenseSolver, GivesTheSameBitsWithAnyThreads) {
  const Problem problem = RandomProblem(kDenseKernels[2], 523, 1, 1);
  const Evaluation alone = Dense(problem);
  ASSERT_TRUE(std::isfinite(alone.value));
  for (const int threads : {2, 5}) {
    ThreadPool pool(threads);
    EXPECT_TRUE(Dense(problem, {.pool = &pool}) == alone);
  }
}

TEST(DenseSolver, FrozenMatchesUnfrozen) {
  const Problem problem = RandomProblem({{kExpSquared}}, 61, 2, 1);
  DenseSolver solver = DenseSolverOf(problem);
  solver.AddMatrix(0, [](size_t i, size_t j) { return std::cos(i) * std::cos(j); });
  const Evaluation before = Evaluate(solver, problem);
  EXPECT_EQ(solver.Freeze(problem.operands(), {}), Likelihood::kNoRow);
  const Evaluation after = Evaluate(solver, problem);
  EXPECT_EQ(after.value, before.value);
  EXPECT_EQ(after.residuals, before.residuals);
  EXPECT_NE(after.value, Dense(problem).value);
}

TEST(Solvers, StopWhenAsked) {
  const Problem problem = RandomProblem({{kOscillator}}, 400, 1, 1);
  const std::stop_source source;
  source.request_stop();
  const Execution stopped{.stop = source.get_token()};
  EXPECT_EQ(Dense(problem, stopped).value, -kInfinity);
  EXPECT_EQ(Evaluate(LinearSolver(problem.kernel, problem.inputs), problem, stopped).value,
            -kInfinity);
}

}  // namespace
}  // namespace steelyard::gp
