#include "core/infer/stand_in/quadratic.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <optional>

#include <utility>
#include "absl/container/fixed_array.h"

namespace steelyard {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

// Each value slows the quadratic, and its fit much more.
constexpr Index kMostAddedValues = 12;
// With fewer equations for each coefficient, a fit would follow its own points only.
constexpr Index kEquationsForACoefficient = 4;
// A candidate stays if it leaves at most this part of the squared residuals.
constexpr double kMostResidualLeft = 0.9;
// The mean squared residual of a jet at which about 3% of moves are refused. Less gains nothing.
constexpr double kSmallResidual = 0.01;
// A candidate that the chosen ones give to within this part of its sd holds only rounding errors.
constexpr double kLeastNovelty = 1e-6;
// A product of two values may equal a third, so the normal equations need a slight ridge.
constexpr double kQuadraticRidge = 1e-4;

// The place of the pair (a, b) in a lower triangle.
Index PairIndex(Index a, Index b) { return a < b ? b * (b + 1) / 2 + a : a * (a + 1) / 2 + b; }

// Jets are stacked by observation, with one function a column. Every jet has its value halved:
// then the jet of a product f g, with its whole value, is f * jet(g) + g * jet(f).
class QuadraticFitter {
 public:
  explicit QuadraticFitter(std::span<const Observation> observations)
      : count_(observations.size()),
        width_(observations.front().target.size()),
        weights_(count_),
        target_(count_ * width_),
        candidates_(count_ * width_, observations.front().candidates.size() / width_),
        basis_(MatrixXd::Zero(count_ * width_, width_ + kMostAddedValues)),
        loadings_(MatrixXd::Zero(candidates_.cols(), basis_.cols())),
        products_(count_, PairIndex(basis_.cols(), 0)),
        overlaps_(count_, products_.cols()),
        sums_(products_.cols(), products_.cols()),
        factor_(products_.cols(), products_.cols()),
        right_(products_.cols()) {
    for (Index p = 0; p < count_; ++p) {
      const Observation& seen = observations[p];
      weights_[p] = seen.weight;
      target_.segment(p * width_, width_) = VectorXd::Map(seen.target.data(), width_);
      candidates_.middleRows(p * width_, width_) =
          MatrixXd::Map(seen.candidates.data(), width_, candidates_.cols());
    }
    for (auto column : candidates_.colwise()) {
      if (!column.allFinite()) column.setZero();
    }
    candidates_(ValueRows(), Eigen::all) /= 2;
    basis_(ValueRows(), 0).setConstant(0.5);
    Extend();
    spreads_ = Spreads();
  }

  Quadratic Run(const Execution& execution) {
    for (Index i = 0; i + 1 < width_ && !execution.stopped(); ++i) Choose(i);
    double residual = Solve();
    Quadratic best = Result();
    // The guess at the best candidate is rough, so one that does not pay is forgiven if the next
    // does.
    bool doubtful = false;
    while (residual > kSmallResidual && size_ < basis_.cols() && !execution.stopped() &&
           kEquationsForACoefficient * PairIndex(size_ + 1, 0) <= weights_.sum() * width_) {
      const std::optional<Index> next = MostPromising();
      if (!next) break;
      Choose(*next);
      const double left = Solve();
      if (!(left < kMostResidualLeft * residual)) {
        if (std::exchange(doubtful, true)) break;
        continue;
      }
      doubtful = false;
      residual = left;
      best = Result();
    }
    return best;
  }

 private:
  Eigen::ArithmeticSequence<Index, Index, Index> ValueRows() const {
    return Eigen::seqN(Index{0}, count_, width_);
  }
  // One observation a row.
  MatrixXd ValuesOf(const Eigen::Ref<const MatrixXd>& jets) const {
    return 2 * jets(ValueRows(), Eigen::all);
  }
  auto BasisAt(Index p) const { return basis_.block(p * width_, 0, width_, size_); }
  VectorXd Spreads() const {
    return (ValuesOf(candidates_).cwiseAbs2().transpose() * weights_ / weights_.sum()).cwiseSqrt();
  }

  // Takes in the next function of the basis. A step of Gram-Schmidt takes it out of every
  // candidate.
  void Extend() {
    const VectorXd weighted = ValuesOf(basis_.col(size_)).cwiseProduct(weights_) / weights_.sum();
    loadings_.col(size_) = ValuesOf(candidates_).transpose() * weighted;
    candidates_.noalias() -= basis_.col(size_) * loadings_.col(size_).transpose();
    ++size_;
    ExtendEquations();
  }

  void Choose(Index candidate) {
    const VectorXd values = ValuesOf(candidates_.col(candidate));
    const double spread = std::sqrt(values.cwiseAbs2().dot(weights_) / weights_.sum());
    basis_.col(size_) = candidates_.col(candidate) / spread;
    chosen_.push_back(candidate);
    Extend();
  }

  // Adds the products of the newest function a with each b, and extends the Cholesky factor. The
  // normal equations' entry for (a b) and (c d) is a sum of terms such as a c jet(b) . jet(d), so
  // products of matrices over the observations give them all.
  void ExtendEquations() {
    const Index a = size_ - 1, known = PairIndex(a, 0), pairs = known + size_;
    const MatrixXd values = ValuesOf(basis_.leftCols(size_));
    right_.segment(known, size_).setZero();
    for (Index p = 0; p < count_; ++p) {
      const VectorXd pulls = BasisAt(p).transpose() * target_.segment(p * width_, width_);
      products_.block(p, known, 1, size_) = weights_[p] * values(p, a) * values.row(p);
      overlaps_.block(p, known, 1, size_) = BasisAt(p).col(a).transpose() * BasisAt(p);
      right_.segment(known, size_) +=
          weights_[p] * (values(p, a) * pulls + pulls[a] * values.row(p).transpose());
    }
    const MatrixXd added =
        products_.leftCols(pairs).transpose() * overlaps_.middleCols(known, size_) +
        overlaps_.leftCols(pairs).transpose() * products_.middleCols(known, size_);
    sums_.block(0, known, pairs, size_) = added;
    sums_.block(known, 0, size_, pairs) = added.transpose();

    MatrixXd normal(pairs, size_);
    for (Index b = 0; b < size_; ++b) {
      ForEachPair([&](Index c, Index d, Index cd) {
        normal(cd, b) =
            sums_(PairIndex(b, d), PairIndex(a, c)) + sums_(PairIndex(b, c), PairIndex(a, d));
      });
      // The constant is spared, since it may be huge.
      if (a > 0) normal(known + b, b) += kQuadraticRidge;
    }
    auto upper = normal.topRows(known);
    factor_.topLeftCorner(known, known).triangularView<Eigen::Lower>().solveInPlace(upper);
    factor_.block(known, 0, size_, known) = upper.transpose();
    factor_.block(known, known, size_, size_) =
        MatrixXd(normal.bottomRows(size_) - upper.transpose() * upper).llt().matrixL();
  }

  // Returns the mean squared residual of a jet.
  double Solve() {
    const Index pairs = PairIndex(size_, 0);
    const MatrixXd values = ValuesOf(basis_.leftCols(size_));
    const auto lower = factor_.topLeftCorner(pairs, pairs).triangularView<Eigen::Lower>();
    const VectorXd solution = lower.transpose().solve(VectorXd(lower.solve(right_.head(pairs))));
    coefficients_.resize(size_, size_);
    ForEachPair([&](Index a, Index b, Index ab) {
      coefficients_(a, b) = coefficients_(b, a) = solution[ab] / (a == b ? 1 : 2);
    });

    const MatrixXd slopes = 2 * coefficients_ * values.transpose();
    residuals_ = target_.reshaped(width_, count_);
    for (Index p = 0; p < count_; ++p) residuals_.col(p) -= BasisAt(p) * slopes.col(p);
    return residuals_.colwise().squaredNorm().dot(weights_) / weights_.sum();
  }

  // A candidate brings its square, and its product with each function of the basis. Taking those
  // for orthogonal, this adds up what each would remove of the residuals.
  std::optional<Index> MostPromising() const {
    const MatrixXd own = ValuesOf(candidates_), basis = ValuesOf(basis_.leftCols(size_));
    MatrixXd own_pulls(count_, own.cols()), own_norms(count_, own.cols());
    MatrixXd basis_pulls(count_, size_), basis_norms(count_, size_);
    for (Index p = 0; p < count_; ++p) {
      const auto jets = candidates_.middleRows(p * width_, width_);
      own_pulls.row(p) = weights_[p] * (residuals_.col(p).transpose() * jets);
      own_norms.row(p) = weights_[p] * jets.colwise().squaredNorm();
      basis_pulls.row(p) = weights_[p] * (residuals_.col(p).transpose() * BasisAt(p));
      basis_norms.row(p) = weights_[p] * BasisAt(p).colwise().squaredNorm();
    }
    const MatrixXd pulls = own.transpose() * basis_pulls + own_pulls.transpose() * basis;
    const MatrixXd norms = MatrixXd(own.cwiseAbs2()).transpose() * basis_norms +
                           own_norms.transpose() * MatrixXd(basis.cwiseAbs2());
    const VectorXd of_squares =
        own.cwiseProduct(own_pulls).colwise().sum().cwiseAbs2().cwiseQuotient(
            own.cwiseAbs2().cwiseProduct(own_norms).colwise().sum());
    const VectorXd gains = of_squares + pulls.cwiseAbs2().cwiseQuotient(norms).rowwise().sum();
    const VectorXd left = Spreads();
    std::optional<Index> best;
    for (Index j = 0; j < gains.size(); ++j) {
      if (left[j] > kLeastNovelty * spreads_[j] && gains[j] > (best ? gains[*best] : 0)) best = j;
    }
    return best;
  }

  template <typename Body>
  void ForEachPair(Body body) const {
    for (Index a = 0, ab = 0; a < size_; ++a) {
      for (Index b = 0; b <= a; ++b) body(a, b, ab++);
    }
  }

  Quadratic Result() const {
    std::vector<double> centre, factor;
    for (const uint32_t candidate : chosen_) {
      centre.push_back(loadings_(candidate, 0));
      for (size_t k = 1; k <= centre.size(); ++k) factor.push_back(loadings_(candidate, k));
    }
    return {chosen_,
            centre,
            Metric(centre.size(), std::move(factor)),
            {coefficients_.data(), coefficients_.data() + coefficients_.size()}};
  }

  // The number of observations, and the length of a jet.
  const Index count_, width_;
  VectorXd weights_, target_;
  // What the basis leaves of each candidate, and the sd that each had at first.
  MatrixXd candidates_;
  VectorXd spreads_;
  // The constant 1, and then the chosen candidates made orthonormal: `size_` functions in all.
  MatrixXd basis_;
  Index size_ = 0;
  std::vector<uint32_t> chosen_;
  // How much of each function of the basis was taken out of each candidate.
  MatrixXd loadings_;
  // For each observation and each pair (a, b) of the basis: a b, weighted, and jet(a) . jet(b).
  MatrixXd products_, overlaps_;
  // products' overlaps plus its transpose; and the normal equations' Cholesky factor and right
  // side.
  MatrixXd sums_, factor_;
  VectorXd right_;
  // Of the last solution. The residuals have one observation a column.
  MatrixXd coefficients_, residuals_;
};

}  // namespace

double Quadratic::Evaluate(std::span<const double> values, std::span<double> slopes) const {
  const size_t size = values.size();
  absl::FixedArray<double, kMaxDenseMetric> v(size + 1, 1.0), pulls(size + 1);
  shape.Whiten(values, centre, std::span(v).subspan(1));
  const VectorXd::ConstMapType whitened(v.data(), size + 1);
  VectorXd::MapType half_slopes(pulls.data(), size + 1);
  half_slopes.noalias() = MatrixXd::Map(coefficients.data(), size + 1, size + 1) * whitened;
  const double value = half_slopes.dot(whitened);
  // Back substitution undoes the whitening.
  for (size_t i = slopes.size(); i-- > 0;) {
    const double* const row = &shape.factor()[i * (i + 1) / 2];
    const double half = pulls[i + 1] / row[i];
    for (size_t j = 0; j < i; ++j) pulls[j + 1] -= row[j] * half;
    slopes[i] = 2 * half;
  }
  return value;
}

Quadratic FitQuadratic(std::span<const Observation> observations, const Execution& execution) {
  return QuadraticFitter(observations).Run(execution);
}

}  // namespace steelyard
