// A distribution cut to an interval, which may lie far out in either tail or be very narrow.
#pragma once

#include "core/formula/language/binder.h"

namespace steelyard {

// Its results are nodes of the graph, which must outlive it.
class Truncation {
 public:
  // `min` and `max` are infinite where nothing is cut off. The distribution must have a quantile.
  Truncation(Graph& graph, BoundDistribution distribution, double min, double max);

  // The log of the probability that is left.
  NodeId LogMass() const;
  NodeId Quantile(NodeId u) const;

 private:
  bool cuts_both() const { return min_ > -kInfinity && max_ < kInfinity; }
  // Binds a formula that may use `names_` and `more`.
  NodeId Bind(std::string_view text, Bindings more = {}) const;

  Graph& graph_;
  BoundDistribution distribution_;
  double min_;
  double max_;
  Bindings names_;
};

}  // namespace steelyard
