#include "core/formula/kernels/piecewise_series.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/base/numbers.h"

namespace steelyard {
namespace {

constexpr size_t kTerms = PiecewiseSeries::kTerms;
using Terms = std::array<double, kTerms>;

// What the last three terms of a series may come to. They are relative to the least value on the
// piece, since a curve may be a divisor. The terms that are left out are smaller still.
constexpr double kSeriesTolerance = 1e-9;
constexpr double kSlopeSeriesTolerance = 2e-8;
// A series of so few values would cost more than they do.
constexpr size_t kMostComputedSingly = 24;
// A curve that is not cumulative starts from this many pieces, so that little can hide between
// nodes.
constexpr size_t kFirstPieces = 8;

struct Basis {
  // The extrema of a Chebyshev polynomial, which include the ends.
  Terms nodes;
  // What the sample at each node adds to each Chebyshev coefficient.
  std::array<Terms, kTerms> from_samples;
  // Each Chebyshev polynomial, in powers.
  std::array<Terms, kTerms> in_powers;
};

const Basis& ChebyshevBasis() {
  static const Basis basis = [] {
    constexpr size_t kLast = kTerms - 1;
    const auto weight = [](size_t i) { return i == 0 || i == kLast ? 0.5 : 1; };
    Basis made{};
    for (size_t i = 0; i < kTerms; ++i) {
      const double angle = std::numbers::pi * (kLast - i) / kLast;
      made.nodes[i] = std::cos(angle);
      for (size_t k = 0; k < kTerms; ++k) {
        made.from_samples[i][k] = 2 * weight(i) * weight(k) * std::cos(k * angle) / kLast;
        made.in_powers[i][k] =
            i < 2 ? i == k
                  : (k > 0 ? 2 * made.in_powers[i - 1][k - 1] : 0) - made.in_powers[i - 2][k];
      }
    }
    return made;
  }();
  return basis;
}

Terms Transformed(const std::array<Terms, kTerms>& matrix, const double* values) {
  Terms result{};
  for (size_t i = 0; i < kTerms; ++i) {
    for (size_t k = 0; k < kTerms; ++k) result[k] += matrix[i][k] * values[i];
  }
  return result;
}

struct Piece {
  double edge;
  double middle = 0;
  double scale = 0;
  Terms coefficients = {};
};

// Some of the column's values, and the outputs that have no piece for them yet.
struct Interval {
  std::span<const double> xs;
  uint32_t wanted;

  bool is_computed_singly() const { return xs.size() <= kMostComputedSingly; }
  double middle() const { return xs.front() / 2 + xs.back() / 2; }
  double half_width() const { return xs.back() / 2 - xs.front() / 2; }

  std::array<Interval, 2> Halves() const {
    const size_t lower = std::ranges::lower_bound(xs, middle()) - xs.begin();
    return {{{xs.first(lower), wanted}, {xs.subspan(lower), wanted}}};
  }
};

class PieceFitter {
 public:
  PieceFitter(const Routine& routine, std::span<const double> arguments)
      : routine_(routine), arguments_(1), samples_(arguments.size() + 2), pieces_(samples_.size()) {
    for (const double& argument : arguments) arguments_.push_back({&argument});
  }

  // For each output.
  std::vector<std::vector<Piece>> Fit(Interval whole) && {
    std::vector<Interval> for_values = {whole};
    for (size_t count = 1; count < kFirstPieces && !is_cumulative(); count *= 2) {
      for (const Interval& interval : std::exchange(for_values, {})) {
        if (interval.is_computed_singly()) {
          for_values.push_back(interval);
        } else {
          std::ranges::copy(interval.Halves(), std::back_inserter(for_values));
        }
      }
    }
    // A sample may depend on those taken with it, so the values' intervals are sampled apart.
    std::vector<Interval> for_slopes;
    for (std::vector<Interval>* pending : {&for_values, &for_slopes}) {
      while (!pending->empty()) {
        for (const Interval& left : FitEach(std::exchange(*pending, {}), whole.wanted))
          std::ranges::copy(left.Halves(),
                            std::back_inserter(left.wanted % 2 == 1 ? for_values : for_slopes));
      }
    }
    return std::move(pieces_);
  }

 private:
  bool is_cumulative() const { return routine_.shape() == Routine::Shape::kCumulative; }

  // Returns the intervals on which some output is still wanted.
  std::vector<Interval> FitEach(std::vector<Interval> intervals, uint32_t wanted) {
    std::vector<double> xs;
    for (const Interval& interval : intervals) {
      if (interval.is_computed_singly()) {
        xs.insert(xs.end(), interval.xs.begin(), interval.xs.end());
        continue;
      }
      for (const double node : ChebyshevBasis().nodes)
        xs.push_back(interval.middle() + interval.half_width() * node);
      xs.end()[-kTerms] = interval.xs.front();
      xs.back() = interval.xs.back();
    }
    arguments_[0] = {xs.data(), true};
    Routine::Outputs outputs = {};
    for (size_t output = 0; output < samples_.size(); ++output) {
      if ((wanted >> output) % 2 == 0) continue;
      samples_[output].resize(xs.size());
      outputs[output] = samples_[output].data();
    }
    routine_.Sample(arguments_, xs.size(), outputs);

    size_t first = 0;
    for (Interval& interval : intervals) {
      for (size_t output = 0; output < samples_.size(); ++output) {
        if ((interval.wanted >> output) % 2 == 1 && AddPieces(interval, output, first))
          interval.wanted -= 1U << output;
      }
      first += interval.is_computed_singly() ? interval.xs.size() : kTerms;
    }
    std::erase_if(intervals, [](const Interval& interval) { return interval.wanted == 0; });
    return intervals;
  }

  // The interval's samples begin at `first`. False if they give no series that converges.
  bool AddPieces(const Interval& interval, size_t output, size_t first) {
    const double* const samples = &samples_[output][first];
    std::vector<Piece>& pieces = pieces_[output];
    if (interval.is_computed_singly()) {
      for (size_t i = 0; i < interval.xs.size(); ++i)
        pieces.push_back({.edge = interval.xs[i], .coefficients = {samples[i]}});
      return true;
    }
    if (std::all_of(samples, samples + kTerms, [](double sample) { return std::isnan(sample); })) {
      pieces.push_back({.edge = interval.xs.front(), .coefficients = {kNaN}});
      return true;
    }
    const auto extremes = [&](size_t of_output) {
      Terms sizes;
      for (size_t i = 0; i < kTerms; ++i) sizes[i] = std::abs(samples_[of_output][first + i]);
      return std::ranges::minmax(sizes);
    };
    const auto [least, greatest] = extremes(0);
    if (greatest == 0 && !is_cumulative()) return false;
    const double allowed = output == 0 ? kSeriesTolerance * least
                                       : kSlopeSeriesTolerance * extremes(output).max *
                                             (greatest > 0 ? least / greatest : 1);
    const Terms series = Transformed(ChebyshevBasis().from_samples, samples);
    if (!(std::abs(series[kTerms - 3]) + std::abs(series[kTerms - 2]) +
              std::abs(series[kTerms - 1]) <=
          allowed))
      return false;
    pieces.push_back({interval.xs.front(), interval.middle(), 1 / interval.half_width(),
                      Transformed(ChebyshevBasis().in_powers, series.data())});
    return true;
  }

  const Routine& routine_;
  std::vector<Routine::Argument> arguments_;
  // By output.
  std::vector<std::vector<double>> samples_;
  std::vector<std::vector<Piece>> pieces_;
};

// The first piece is repeated to fill the first group.
std::vector<PiecewiseSeries::Group> Grouped(std::span<const Piece> pieces) {
  constexpr size_t kSize = PiecewiseSeries::kPiecesOfAGroup;
  std::vector<const Piece*> order;
  for (const Piece& piece : pieces) order.push_back(&piece);
  std::ranges::sort(order, {}, &Piece::edge);
  std::vector<PiecewiseSeries::Group> groups(DivideUp(pieces.size(), kSize));
  const size_t repeats = groups.size() * kSize - pieces.size();
  for (size_t i = 0; i < groups.size() * kSize; ++i) {
    const Piece& piece = *order[std::max(i, repeats) - repeats];
    PiecewiseSeries::Group& group = groups[i / kSize];
    group.edges[i % kSize] = i <= repeats ? -kInfinity : piece.edge;
    group.middles[i % kSize] = piece.middle;
    group.scales[i % kSize] = piece.scale;
    for (size_t k = 0; k < kTerms; ++k) group.coefficients[k][i % kSize] = piece.coefficients[k];
  }
  return groups;
}

}  // namespace

PiecewiseSeries::PiecewiseSeries(const Routine& routine, std::span<const double> xs,
                                 std::span<const double> arguments, uint32_t wanted) {
  for (const std::vector<Piece>& pieces : PieceFitter(routine, arguments).Fit({xs, wanted | 1}))
    groups_.push_back(Grouped(pieces));
}

double PiecewiseSeries::At(size_t output, double x) const {
  const auto first_edge = [](const Group& group) { return group.edges.front(); };
  const Group& group = *std::prev(std::ranges::upper_bound(groups_[output], x, {}, first_edge));
  size_t piece = 0;
  for (size_t step = kPiecesOfAGroup / 2; step > 0; step /= 2)
    piece += x >= group.edges[piece + step] ? step : 0;
  const double t = (x - group.middles[piece]) * group.scales[piece];
  // The even and the odd terms are summed side by side.
  std::array<double, 2> sums = {0, 0};
  for (size_t k = kTerms; k-- > 0;)
    sums[k % 2] = sums[k % 2] * (t * t) + group.coefficients[k][piece];
  return sums[0] + t * sums[1];
}

}  // namespace steelyard
