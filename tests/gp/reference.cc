#include "tests/gp/reference.h"

#include <cmath>
#include <complex>
#include <numbers>

namespace steelyard::gp {
namespace {

using Real = long double;
using Rows = std::vector<std::vector<Real>>;

Real ShapeValue(Shape shape, Real t, Real form) {
  switch (shape) {
    case Shape::kExponential:
      return std::exp(-t);
    case Shape::kOscillator: {
      if (form == 1) return (1 + t) * std::exp(-t);
      const std::complex<Real> root = std::sqrt(std::complex<Real>(form * form - 1));
      const std::complex<Real> slow = (root + form) * std::exp((root - form) * t);
      const std::complex<Real> fast = (root - form) * std::exp(-(root + form) * t);
      return ((slow + fast) / (2.0L * root)).real();
    }
    case Shape::kMatern52:
      return (1 + t + t * t / 3) * std::exp(-t);
    case Shape::kExpSquared:
      return std::exp(-t * t / 2);
    case Shape::kRationalQuadratic:
      return std::pow(1 + t * t / (2 * form), -form);
    case Shape::kPeriodic:
      return std::exp(-form * std::sin(t) * std::sin(t));
  }
  return 0;
}

Real Covariance(const Kernel& kernel, const std::vector<double>& arguments, const Inputs& a,
                size_t i, const Inputs& b, size_t j) {
  Real distance = 0;
  for (size_t d = 0; d < a.coordinates.size(); ++d) {
    distance = std::hypot(distance, Real{a.coordinates[d][i]} - b.coordinates[d][j]);
  }
  Real sum = 0;
  for (const Product& product : kernel.products) {
    Real value = arguments[product.amplitude];
    for (const Factor& factor : product.factors) {
      value *= ShapeValue(factor.shape, arguments[factor.rate] * distance, arguments[factor.form]);
    }
    sum += value;
  }
  return sum;
}

// L^-1 x, for as many rows as L has.
std::vector<Real> Substitute(const Rows& lower, std::vector<Real> x) {
  for (size_t i = 0; i < lower.size(); ++i) {
    const Real* row = lower[i].data();
    Real* solved = x.data();
    for (size_t k = 0; k < i; ++k) solved[i] -= row[k] * solved[k];
    solved[i] /= row[i];
  }
  return x;
}

Rows LowerFactor(const Problem& p) {
  Rows lower;
  for (size_t i = 0; i < p.inputs.rows; ++i) {
    std::vector<Real> row;
    for (size_t j = 0; j <= i; ++j) {
      row.push_back(Covariance(p.kernel, p.arguments, p.inputs, i, p.inputs, j));
    }
    row = Substitute(lower, row);
    for (size_t k = 0; k < i; ++k) row[i] -= row[k] * row[k];
    row[i] = std::sqrt(row[i] + p.variances[i]);
    lower.push_back(row);
  }
  return lower;
}

Real Dot(const std::vector<Real>& a, const std::vector<Real>& b) {
  Real sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace

void Problem::AddProduct(const std::vector<Shape>& shapes, Random& random) {
  const auto add = [&](double low, double high) {
    arguments.push_back(low * std::pow(high / low, random.Uniform()));
    return arguments.size() - 1;
  };
  Product product{.amplitude = add(0.2, 3), .component = kernel.components()};
  for (const Shape shape : shapes) product.factors.push_back({shape, add(0.2, 3), add(0.1, 4)});
  kernel.products.push_back(product);
}

Inputs RandomInputs(size_t rows, size_t dimensions, Random& random) {
  Inputs inputs{rows, std::vector<std::vector<double>>(dimensions)};
  for (size_t row = 0; row < rows; ++row) {
    for (std::vector<double>& coordinate : inputs.coordinates) {
      coordinate.push_back(row % 7 == 6 ? coordinate[row / 2] : 20 * random.Uniform());
    }
  }
  return inputs;
}

Problem RandomProblem(const std::vector<std::vector<Shape>>& products, size_t rows,
                      size_t dimensions, uint64_t seed) {
  Random random(seed, Purpose::kTest);
  Problem problem;
  for (const std::vector<Shape>& shapes : products) problem.AddProduct(shapes, random);
  problem.inputs = RandomInputs(rows, dimensions, random);
  for (size_t row = 0; row < rows; ++row) {
    problem.residuals.push_back(random.Normal());
    problem.variances.push_back(0.05 + random.Uniform());
  }
  return problem;
}

double ReferenceLogLikelihood(const Problem& problem) {
  const Rows lower = LowerFactor(problem);
  const auto z = Substitute(lower, {problem.residuals.begin(), problem.residuals.end()});
  Real sum = -Dot(z, z) / 2;
  for (const auto& row : lower)
    sum -= std::log(row.back() * std::sqrt(2 * std::numbers::pi_v<Real>));
  return static_cast<double>(sum);
}

ReferenceProcess ReferenceCondition(const Problem& problem, const Kernel& part, const Inputs& at) {
  const Rows lower = LowerFactor(problem);
  const auto z = Substitute(lower, {problem.residuals.begin(), problem.residuals.end()});
  Rows x(at.rows);
  for (size_t i = 0; i < at.rows; ++i) {
    for (size_t j = 0; j < problem.inputs.rows; ++j) {
      x[i].push_back(Covariance(part, problem.arguments, at, i, problem.inputs, j));
    }
    x[i] = Substitute(lower, x[i]);
  }
  ReferenceProcess process;
  for (size_t i = 0; i < at.rows; ++i) {
    process.means.push_back(static_cast<double>(Dot(x[i], z)));
    std::vector<double>& row = process.covariance.emplace_back();
    for (size_t j = 0; j < at.rows; ++j) {
      const Real prior = Covariance(part, problem.arguments, at, i, at, j);
      row.push_back(static_cast<double>(prior - Dot(x[i], x[j])));
    }
  }
  return process;
}

Evaluation Evaluate(const Solver& solver, const Problem& problem, const Execution& execution) {
  Evaluation result{0, problem.arguments, problem.residuals, problem.variances};
  const Adjoints adjoints{result.arguments, result.residuals, result.variances};
  result.value =
      solver
          .LogLikelihood({problem.arguments, result.residuals, result.variances, problem.inputs},
                         &adjoints, execution)
          .log_value;
  return result;
}

}  // namespace steelyard::gp
