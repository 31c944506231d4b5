// The data beside the model, in the forms that core/report can draw.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/model/predictor.h"

namespace steelyard {

// Points in the user's parameters.
using Draws = std::span<const std::vector<double>>;

// Bins along a formula of columns.
struct Axis {
  std::string on;
  // One of these.
  std::vector<double> edges = {};
  std::vector<std::string> levels = {};

  size_t size() const { return edges.empty() ? levels.size() : edges.size() - 1; }
};

struct Histogram {
  Axis axis;
  // For each bin. The variance is that of `expected`, from the bank's finite size.
  std::vector<double> observed = std::vector<double>(axis.size());
  std::vector<double> expected = observed;
  std::vector<double> variance = observed;
  std::vector<double> bank_rows = observed;
  // If there are several banks: the name of each, and its part of `expected`.
  std::vector<std::pair<std::string, std::vector<double>>> components = {};
  // The expected counts were scaled to the observed ones, bin by bin.
  bool matched = false;
  // If it counts only some strata: which, as in "z in [0.1, 0.2)".
  std::string within = {};
  // Some rows' places along an axis with edges. All histograms of a figure take the same rows.
  std::vector<double> data_sample = {};
  std::vector<double> bank_sample = {};
};

// Data with error bars, and the posterior's bands through them.
struct SeriesPlot {
  struct Band {
    std::string name;
    // For each row of the predictor. They increase.
    std::vector<double> x;
    Predictor predictor;
  };

  std::string x_label;
  std::string y_label;
  // The columns `x`, `y` and `sd`.
  Table data;
  std::vector<Band> bands = {};
};

// Each observation beside what the most probable draw expects of it.
struct Residuals {
  std::string label;
  std::vector<double> observed;
  std::vector<double> expected;
  std::vector<double> sd;
  // Those that the term reads, with a row for each observation.
  Table columns;
};

// The term must outlive it.
struct Figure {
  std::vector<Histogram> histograms = {};
  std::vector<SeriesPlot> series = {};
  std::vector<Residuals> residuals = {};
};

}  // namespace steelyard
