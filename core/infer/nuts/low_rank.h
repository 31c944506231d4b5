// Learning a metric for more parameters than a dense one can serve.
//
// In a hierarchical model a few directions spoil a diagonal metric: an intercept trades against the
// mean of all the effects, and a scale against their spread. The metric stretches those few.
#pragma once

#include <span>

#include "core/infer/density.h"
#include "core/infer/metric.h"
#include "core/infer/running_moments.h"

namespace steelyard {

// Of some draws, and of their gradients.
struct DrawMoments {
  void Add(const Point& draw) {
    positions.Add(draw.position);
    gradients.Add(draw.gradient);
  }

  RunningMoments positions = {};
  RunningMoments gradients = {};
};

// As EstimateMetric would fit a diagonal to the draws.
Metric FitScales(const DrawMoments& moments, const Metric& initial);

// `diagonal`, with the directions along which `draws` are still far too wide or too narrow.
Metric WithStretches(Metric diagonal, std::span<const Point> draws);

}  // namespace steelyard
