#include "core/analysis/fit/unsaved.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/analysis/fit/checkpoint.h"
#include "core/base/numbers.h"

namespace steelyard {
namespace {

// When there are this many, neighbours merge.
constexpr size_t kMostBatches = 8;
// Of the draws that a chain keeps. A small model's are weighed against an importance sample, and so
// need more.
constexpr size_t kMostKeptValues = size_t{1} << 19, kMostKeptValuesOfSmall = size_t{1} << 22;
constexpr size_t kLeastKeptDraws = 8;

// The weighted scatter of the means of some groups of draws, and the scatter within them.
struct Scatter {
  Scatter(std::span<const RunningMoments* const> groups, size_t element) {
    for (const RunningMoments* group : groups) {
      count += group->count;
      mean += (group->means[element] - mean) * group->count / count;
    }
    for (const RunningMoments* group : groups) {
      between += group->count * std::pow(group->means[element] - mean, 2);
      within += group->squares[element];
    }
  }

  double count = 0;
  double mean = 0;
  double between = 0;
  double within = 0;
};

// R-hat of the squared distances from the `mean`, which shows chains that agree in their means and
// not in their spreads.
double RHatOfSpread(std::span<const RunningMoments> halves, size_t element, double mean) {
  // The variance of a square over its mean squared. Batches do not hold it, so this allows for
  // tails somewhat heavier than a Laplace distribution's, which has 5.
  constexpr double kRelativeVariance = 6;
  double sum = 0, squares = 0;
  for (const RunningMoments& half : halves) {
    if (half.count == 0) return kNaN;
    const double spread =
        half.squares[element] / half.count + std::pow(half.means[element] - mean, 2);
    sum += spread;
    squares += spread * spread;
  }
  const double count = halves.size();
  const double between = (squares - sum * sum / count) / (count - 1);
  return std::sqrt(1 + between / (kRelativeVariance * squares / count));
}

}  // namespace

size_t CountUnsaved(const v1::ModelInfo& model) {
  return std::ranges::count_if(model.parameters(), &v1::ParameterInfo::unsaved);
}

absl::StatusOr<UnsavedRecord> UnsavedRecord::Read(const v1::ChainCheckpoint& checkpoint,
                                                  const v1::ModelInfo& model, size_t walkers) {
  UnsavedRecord record;
  for (const v1::ParameterInfo& parameter : model.parameters()) {
    if (record.spans_.empty() || record.spans_.back().unsaved != parameter.unsaved())
      record.spans_.push_back({.unsaved = parameter.unsaved()});
    ++record.spans_.back().size;
  }
  const size_t size = record.size_ = CountUnsaved(model);
  record.derived_ = model.derived_size();
  record.walkers_ = walkers;
  if (size == 0) return record;
  const bool small = static_cast<size_t>(model.parameters_size()) <= kMaxDenseMetric;
  const size_t room = (small ? kMostKeptValuesOfSmall : kMostKeptValues) / size / walkers;
  record.capacity_ = RoundUp(std::max(room, kLeastKeptDraws), 2);
  if (!checkpoint.has_unsaved()) return record;

  const v1::ChainCheckpoint::Unsaved& stored = checkpoint.unsaved();
  for (const v1::ChainCheckpoint::Moments& batch : stored.batches()) {
    ASSIGN_OR_RETURN(record.batches_.emplace_back(), ReadMoments(batch, size));
    record.rows_ += batch.count();
  }
  record.batch_length_ = std::max<int64_t>(stored.batch_length(), 1);
  record.stride_ = std::max<int64_t>(stored.stride(), 1);
  record.values_.assign(stored.values().begin(), stored.values().end());
  if (record.values_.size() != DivideUp(record.rows_ / walkers, record.stride_) * walkers * size)
    return absl::DataLossError("the checkpoint does not suit this model and sampler");
  return record;
}

void UnsavedRecord::Store(v1::ChainCheckpoint& checkpoint) const {
  if (rows_ == 0) return;
  v1::ChainCheckpoint::Unsaved& stored = *checkpoint.mutable_unsaved();
  stored.set_batch_length(batch_length_);
  for (const RunningMoments& batch : batches_) *stored.add_batches() = ToStored(batch);
  stored.set_stride(stride_);
  stored.mutable_values()->Add(values_.begin(), values_.end());
}

void UnsavedRecord::Divide(std::span<const double> point, std::vector<double>& rows) {
  scratch_.clear();
  for (const auto& [size, unsaved] : spans_) {
    std::vector<double>& to = unsaved ? scratch_ : rows;
    to.insert(to.end(), point.begin(), point.begin() + size);
    point = point.subspan(size);
  }
  if (size_ > 0) Add(scratch_);
}

void UnsavedRecord::Add(std::span<const double> values) {
  AddToBatches(values);
  const size_t draw = rows_++ / walkers_;
  if (draw % stride_ != 0) return;
  const size_t width = walkers_ * size_;
  if (values_.size() >= capacity_ * width) {
    const size_t kept = DivideUp(values_.size() / width, 2);
    for (size_t k = 1; k < kept; ++k)
      std::copy_n(&values_[2 * k * width], width, &values_[k * width]);
    values_.resize(kept * width);
    stride_ *= 2;
  }
  if (draw % stride_ == 0) values_.insert(values_.end(), values.begin(), values.end());
}

void UnsavedRecord::AddToBatches(std::span<const double> values) {
  if (batches_.empty() || std::cmp_greater_equal(batches_.back().count, batch_length_ * walkers_)) {
    if (batches_.size() == kMostBatches) {
      for (size_t k = 0; k < kMostBatches / 2; ++k) {
        batches_[2 * k].Merge(batches_[2 * k + 1]);
        std::swap(batches_[k], batches_[2 * k]);
      }
      batches_.resize(kMostBatches / 2);
      batch_length_ *= 2;
    }
    batches_.emplace_back();
  }
  batches_.back().Add(values);
}

std::vector<double> UnsavedRecord::Join(std::span<const double> rows, size_t width,
                                        size_t first_draw) const {
  if (size_ == 0) return {rows.begin(), rows.end()};
  size_t statistics = width - derived_;
  for (const auto& [size, unsaved] : spans_) statistics -= unsaved ? 0 : size;
  std::vector<double> joined;
  const auto take = [&](const double*& from, size_t count) {
    joined.insert(joined.end(), from, from + count);
    from += count;
  };
  for (size_t kept = DivideUp(first_draw, stride_) * walkers_; kept < values_.size() / size_;
       ++kept) {
    const size_t row = (kept / walkers_ * stride_ - first_draw) * walkers_ + kept % walkers_;
    if (row >= rows.size() / width) break;
    const double* saved_values = &rows[row * width];
    const double* unsaved_values = &values_[kept * size_];
    take(saved_values, statistics);
    for (const auto& [size, unsaved] : spans_) take(unsaved ? unsaved_values : saved_values, size);
    take(saved_values, derived_);
  }
  return joined;
}

std::span<const RunningMoments> UnsavedRecord::BatchesFrom(size_t draw) const {
  const size_t last_first = std::max<size_t>(batches_.size(), 2) - 2;
  return std::span(batches_).subspan(std::min(draw / batch_length_, last_first));
}

void AddUnsavedEntries(const v1::ModelInfo& model, std::span<const UnsavedRecord> chains,
                       size_t first_draw, v1::FitSummary& summary) {
  std::vector<RunningMoments> halves(2 * chains.size());
  std::vector<const RunningMoments*> of_batches, of_halves;
  for (size_t chain = 0; chain < chains.size(); ++chain) {
    const std::span<const RunningMoments> batches = chains[chain].BatchesFrom(first_draw);
    for (size_t k = 0; k < batches.size(); ++k) {
      of_batches.push_back(&batches[k]);
      halves[2 * chain + (k < batches.size() / 2 ? 0 : 1)].Merge(batches[k]);
    }
  }
  for (const RunningMoments& half : halves) of_halves.push_back(&half);

  google::protobuf::RepeatedPtrField<v1::ParameterSummary> saved;
  saved.Swap(summary.mutable_parameters());
  auto next = saved.begin();
  size_t element = 0;
  for (const v1::ParameterInfo& parameter : model.parameters()) {
    v1::ParameterSummary& entry = *summary.add_parameters();
    if (!parameter.unsaved()) {
      entry = std::move(*next++);
      continue;
    }
    const Scatter batches(of_batches, element), split(of_halves, element);
    const double count = batches.count;
    const double variance = (batches.between + batches.within) / (count - 1);
    entry.set_name(parameter.name());
    entry.set_periodic(parameter.periodic());
    entry.set_mean(batches.mean);
    entry.set_sd(std::sqrt(variance));
    // The method of batch means. Anticorrelated draws are not counted as more than they are.
    entry.set_ess_bulk(count * std::min(1.0, variance * (of_batches.size() - 1) / batches.between));
    entry.set_ess_tail(kNaN);
    const double pooled = split.within + split.between * halves.size() / (halves.size() - 1);
    entry.set_r_hat(std::max(std::sqrt(pooled / split.within * (count - halves.size()) / count),
                             RHatOfSpread(halves, element, batches.mean)));
    ++element;
  }
  for (; next != saved.end(); ++next) *summary.add_parameters() = std::move(*next);
}

void CondenseUnsavedEntries(const v1::ModelInfo& model, v1::FitSummary& summary) {
  google::protobuf::RepeatedPtrField<v1::ParameterSummary> entries;
  entries.Swap(summary.mutable_parameters());
  for (int i = 0; i < entries.size(); ++i) {
    v1::ParameterSummary& entry = entries[i];
    if (i >= model.parameters_size() || !model.parameters(i).unsaved()) {
      *summary.add_parameters() = std::move(entry);
      continue;
    }
    const std::string name = entry.name().substr(0, entry.name().find('['));
    if (summary.unsaved().empty() || summary.unsaved().rbegin()->name() != name) {
      v1::UnsavedSummary& first = *summary.add_unsaved();
      first.set_name(name);
      first.set_ess(kNaN);
      first.set_r_hat(kNaN);
    }
    v1::UnsavedSummary& line = *summary.mutable_unsaved()->rbegin();
    line.set_members(line.members() + 1);
    line.set_ess(std::fmin(line.ess(), std::fmin(entry.ess_bulk(), entry.ess_tail())));
    line.set_r_hat(std::fmax(line.r_hat(), entry.r_hat()));
  }
}

}  // namespace steelyard
