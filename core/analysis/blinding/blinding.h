// Blinding converts between the true values that analyses work in and the values that users see.
//
// A result passes through Hide on its way out, and a request's values through Reveal on their way
// in. So an analysis knows nothing of blinding, and gives the same bits with it as without. It
// guards against a glance, not an adversary: the phrase is in the model, and Evaluate takes true
// values.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/analysis/compare/compare.h"
#include "core/analysis/profile/profile.h"
#include "core/model/model.h"
#include "steelyard/v1/analysis.pb.h"
#include "steelyard/v1/run.pb.h"

namespace steelyard {

// Draws with offsets have this column among the sampler's. Its value is a hash of the offsets, so
// that no model mistakes the draws for true values, or for those of another phrase.
inline constexpr std::string_view kBlindedColumn = "blinded__";

class Blinding {
 public:
  using Values = google::protobuf::Map<std::string, double>;
  using Axes = google::protobuf::RepeatedPtrField<v1::ScanAxis>;

  // Hides nothing.
  Blinding() = default;
  Blinding(const v1::ModelSpec& spec, const v1::ModelInfo& info);
  explicit Blinding(const Model& model) : Blinding(model.spec(), model.info()) {}

  // For mock data, from a spec that may not make a model by itself. It serves only trials.
  static Blinding OfMocks(const v1::ModelSpec& spec);

  bool hides() const { return hides_; }
  // What results add to a parameter.
  double ShownOffset(const std::string& name) const { return hides_ ? Offset(name) : 0; }

  void Reveal(Values& values) const;
  void Reveal(Axes& axes) const;
  // `points` hold every free parameter, and were read from `draws`.
  absl::Status Reveal(const Table& draws, std::span<std::vector<double>> points) const;

  // Removes each blinded parameter's prior, bounds, start and truth, which could tell the offset.
  void Hide(v1::ModelInfo& info) const;
  void Hide(v1::Optimum& optimum) const;
  void Hide(v1::Run& run) const;
  // Rows of draws, whose columns are those of a run that has not been through Hide.
  std::vector<double> HideRows(const v1::Run& run, std::span<const double> rows) const;
  // `asked` are the axes before Reveal.
  void Hide(v1::ScanGrid& grid, const Axes& asked) const;
  void Hide(ProfileResult& result, const Axes& asked) const;
  // A trial's truth is known to the user, so its values are measured from there.
  void Hide(v1::Trial& trial) const;
  absl::Status Hide(const absl::Status& status) const;
  // Replaces each number in a sentence with #, if the sentence names something that is hidden.
  std::string Masked(std::string_view sentence) const;

 private:
  struct Secret {
    double offset;
    double min;
    double max;
  };

  double Offset(const std::string& name) const;
  bool IsDropped(const std::string& name) const { return hides_ && derived_.contains(name); }
  // NaN for a value on a bound, which would tell the offset.
  double Shown(const std::string& name, double value) const;
  void HideValues(Values& values) const;
  template <typename Result>
  void HideSentences(Result& result) const;

  bool hides_ = false;
  std::map<std::string, Secret> secrets_;
  // The offset of each free parameter, in the model's order. It is 0 for one that is not blinded.
  std::vector<double> in_order_;
  std::set<std::string> derived_;
  // The names that Masked looks for: blinded parameters, without any [member], and derived values.
  std::set<std::string, std::less<>> hidden_names_;
  double fingerprint_ = 0;
};

// A run and its chains as users see them. It refers to the chains unless something is hidden.
class ShownRun {
 public:
  using Chains = std::span<const std::vector<double>>;

  ShownRun(const Blinding& blinding, const v1::Run& run, Chains chains);

  const v1::Run& run() const { return run_; }
  Chains chains() const { return hidden_.empty() ? chains_ : Chains(hidden_); }

 private:
  v1::Run run_;
  Chains chains_;
  std::vector<std::vector<double>> hidden_;
};

// The comparison is of `fits`. Fails unless they agree on the offset of each shared parameter.
absl::Status HideComparison(std::span<const FitToCompare> fits, v1::Comparison& comparison);

}  // namespace steelyard
