// Points that are worth a maximisation, from draws of the prior and from scans through a peak.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/analysis/posterior.h"
#include "core/analysis/search/peaks.h"

namespace steelyard {

struct Candidate {
  // It may lack its gradient.
  Point point = {};
  // For the first steps.
  Metric scales = {};
};

// Holds references to all that it is made from.
class CandidateFinder {
 public:
  // `density` is the posterior, or counts its evaluations.
  CandidateFinder(const Posterior& posterior, const LogDensity& density, uint64_t seed,
                  const Execution& execution);

  int64_t draws() const { return draws_; }

  // Evaluates `count` new draws from the prior, and returns up to `most` that no peak explains.
  // They take turns: the furthest above what the peaks predict, the highest, and any.
  std::vector<Candidate> FromDraws(const PeakList& known, size_t count, size_t most);

  struct Scanned {
    // The highest first.
    std::vector<Candidate> candidates = {};
    bool unfinished = false;
  };
  // Scans each coordinate through a peak, with about `effort` evaluations at most.
  Scanned FromLines(const FoundPeak& peak, int64_t effort, size_t most);

 private:
  std::vector<double> Draw(uint64_t number) const;
  std::vector<double> Landmarks(size_t index, bool thorough) const;

  const Posterior& posterior_;
  const LogDensity& density_;
  const uint64_t seed_;
  const Execution& execution_;
  // The coordinates that are scanned.
  std::vector<size_t> lines_;
  int64_t draws_ = 0;
  uint64_t grid_draws_ = 0;
};

}  // namespace steelyard
