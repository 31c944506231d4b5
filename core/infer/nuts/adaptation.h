// What NUTS learns during warm-up: its step size and its metric.
#pragma once

#include <cstdint>
#include <vector>

#include <array>
#include "core/infer/nuts/low_rank.h"
#include "core/infer/nuts/nuts.h"

namespace steelyard {

// Robbins-Monro on the log of the step size, towards a target acceptance rate.
struct StepSize {
  double value = 0;
  // Since the metric last changed: NUTS transitions, and the sum of their log step sizes.
  int64_t tuned_steps = 0;
  double log_sum = 0;

  void Adapt(const Transition& transition);
  // Takes the geometric mean since the metric last changed.
  void Finish();
};

// True at iterations that grow by half each time, up to four fifths of the warm-up.
bool UpdatesMetric(int64_t iteration, int64_t warmup);

// Estimates the metric again from the later of `draws`, and fits the step size to the change.
void AdaptMetric(std::vector<Point>& draws, Metric& metric, StepSize& step_size);

// The same beyond kMaxDenseMetric parameters, where few draws can be kept. The scales come from the
// moments of the last two windows between updates, and the stretches from `draws`. It then starts a
// new window.
void AdaptMetric(std::array<DrawMoments, 2>& windows, std::span<const Point> draws, Metric& metric,
                 StepSize& step_size);

void KeepLast(size_t count, std::vector<Point>& points);

}  // namespace steelyard
