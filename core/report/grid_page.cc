#include "core/report/grid_page.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/base/thinning.h"

namespace steelyard {
namespace {

constexpr size_t kMostGridAxes = 6;
// A curve keeps this many points over its whole range, and as many again over the part that its
// panel shows.
constexpr size_t kMostCurvePoints = 2000;
// A fall is -2 Delta log L, so this is 4 sd.
constexpr double kHighestShownFall = 16;

// The least fall at each point of two axes, with x varying fastest. If the two are one axis, there
// is a single row.
std::vector<double> LeastDeltaChi2(const GridAxes& axes, std::span<const double> delta_chi2, int x,
                                   int y) {
  const size_t width = axes[x].points();
  std::vector<double> least(width * (x == y ? 1 : axes[y].points()), kInfinity);
  std::vector<int> index(axes.size());
  for (const double fall : delta_chi2) {
    double& cell = least[index[x] + (x == y ? 0 : index[y] * width)];
    cell = std::min(cell, fall);
    AdvanceIndex(axes, index);
  }
  return least;
}

// The outermost crossings, interpolated in the square root of the fall, which is linear near a
// peak. An end that lies off the grid is null.
Json IntervalOnGrid(const v1::ScanAxis& axis, std::span<const double> curve, double sigmas) {
  const auto inside = [&](double fall) { return fall < sigmas * sigmas; };
  const auto crossing = [&](int in, int out) {
    if (std::min(in, out) < 0 || std::max(in, out) >= axis.points()) return kNaN;
    const double share =
        (sigmas - std::sqrt(curve[in])) / (std::sqrt(curve[out]) - std::sqrt(curve[in]));
    return std::lerp(GridValue(axis, in), GridValue(axis, out), share);
  };
  const int first = std::ranges::find_if(curve, inside) - curve.begin();
  const int last = curve.rend() - std::find_if(curve.rbegin(), curve.rend(), inside) - 1;
  return {{"low", crossing(first, first - 1)}, {"high", crossing(last, last + 1)}};
}

// A long curve is thinned, and each point that is kept stays in its place.
Json DescribeCurve(const v1::ScanAxis& axis, std::span<const double> curve) {
  const uint32_t best = std::ranges::min_element(curve) - curve.begin();
  std::vector<uint32_t> shown;
  for (uint32_t i = 0; i < curve.size(); ++i) {
    const auto near = curve.subspan(i == 0 ? 0 : i - 1);
    if (std::ranges::min(near.first(std::min<size_t>(3, near.size()))) < kHighestShownFall)
      shown.push_back(i);
  }
  std::vector<uint32_t> kept = SpreadEvenly(curve.size(), kMostCurvePoints);
  for (const uint32_t i : SpreadEvenly(shown.size(), kMostCurvePoints)) kept.push_back(shown[i]);
  kept.push_back(best);
  std::ranges::sort(kept);
  kept.erase(std::unique(kept.begin(), kept.end()), kept.end());

  std::vector<double> x;
  std::vector<double> delta_chi2;
  for (const uint32_t i : kept) {
    x.push_back(GridValue(axis, i));
    delta_chi2.push_back(curve[i]);
  }
  return {{"name", Clipped(axis.parameter())},
          {"first", axis.min()},
          {"last", axis.max()},
          {"points", axis.points()},
          {"best", GridValue(axis, best)},
          {"x", x},
          {"delta_chi2", Packed(delta_chi2)},
          {"intervals", {IntervalOnGrid(axis, curve, 1), IntervalOnGrid(axis, curve, 2)}}};
}

}  // namespace

double GridValue(const v1::ScanAxis& axis, int index) {
  return std::lerp(axis.min(), axis.max(),
                   static_cast<double>(index) / std::max(1, axis.points() - 1));
}

void AdvanceIndex(const GridAxes& axes, std::vector<int>& index) {
  for (int axis = axes.size() - 1; axis >= 0 && ++index[axis] == axes[axis].points(); --axis)
    index[axis] = 0;
}

Json DescribeGrid(const GridAxes& axes, std::span<const double> delta_chi2,
                  const v1::ModelInfo& model) {
  Json described = Json::array();
  std::vector<int> shown;
  for (int y = 0; y < axes.size() && shown.size() < kMostGridAxes; ++y) {
    if (axes[y].points() < 2) continue;
    Json axis = DescribeCurve(axes[y], LeastDeltaChi2(axes, delta_chi2, y, y));
    for (const int x : shown)
      axis["maps"].push_back(Packed(LeastDeltaChi2(axes, delta_chi2, x, y)));
    for (const v1::ParameterInfo& parameter : model.parameters()) {
      if (parameter.name() != axes[y].parameter()) continue;
      axis["label"] = Clipped(parameter.label());
      if (parameter.has_truth()) axis["truth"] = parameter.truth();
    }
    shown.push_back(y);
    described.push_back(std::move(axis));
  }
  return described;
}

}  // namespace steelyard
