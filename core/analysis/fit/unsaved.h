// Parameters with `save = false`, which are not among a fit's columns.
//
// A chain keeps two things of them in its checkpoint, both of bounded size: the moments of a few
// batches of draws, which show how they mix, and every so many draws, for the checks and figures
// that need whole points.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/analysis/summary.h"
#include "core/base/status.h"
#include "core/infer/running_moments.h"
#include "steelyard/v1/checkpoint.pb.h"

namespace steelyard {

size_t CountUnsaved(const v1::ModelInfo& model);

// What one chain keeps.
class UnsavedRecord {
 public:
  // `walkers` is the number of rows in a draw.
  static absl::StatusOr<UnsavedRecord> Read(const v1::ChainCheckpoint& checkpoint,
                                            const v1::ModelInfo& model, size_t walkers);
  void Store(v1::ChainCheckpoint& checkpoint) const;

  // Records the unsaved values of one row's point, and appends the others to `rows`.
  void Divide(std::span<const double> point, std::vector<double>& rows);

  // The reverse, for the draws that were kept. `rows` are of FitColumns(), `width` to a row, from
  // draw `first_draw` on. The rows that it returns have every parameter.
  std::vector<double> Join(std::span<const double> rows, size_t width, size_t first_draw) const;

  // Whether some draws were not kept.
  bool thinned() const { return stride_ > 1; }
  // From the one that holds this draw on, and at least two if there are so many.
  std::span<const RunningMoments> BatchesFrom(size_t draw) const;

 private:
  // Consecutive parameters that are all saved, or all not.
  struct Span {
    size_t size = 0;
    bool unsaved = false;
  };

  void Add(std::span<const double> values);
  void AddToBatches(std::span<const double> values);

  std::vector<Span> spans_;
  size_t size_ = 0;
  size_t derived_ = 0;
  size_t walkers_ = 1;
  // Of the draws that are kept.
  size_t capacity_ = 0;

  size_t rows_ = 0;
  size_t batch_length_ = 1;
  std::vector<RunningMoments> batches_;
  size_t stride_ = 1;
  std::vector<double> values_;
  std::vector<double> scratch_;
};

// `summary` is of the saved columns. Adds an entry for each unsaved parameter, in the model's
// order, with the mean, sd, bulk ESS and R-hat that its batches give.
void AddUnsavedEntries(const v1::ModelInfo& model, std::span<const UnsavedRecord> chains,
                       size_t first_draw, v1::FitSummary& summary);

// Replaces the entries of unsaved parameters by one line for each of their names.
void CondenseUnsavedEntries(const v1::ModelInfo& model, v1::FitSummary& summary);

}  // namespace steelyard
