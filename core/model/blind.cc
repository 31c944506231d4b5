#include "core/model/blind.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/base/text.h"
#include "core/formula/language/syntax.h"
#include "core/ids/sha256.h"
#include "core/model/key.h"

namespace steelyard {
namespace {

// `offset` of `offset[PS1]`, and `taper` of `taper(m, low)`.
std::string StemOf(const std::string& name) { return name.substr(0, name.find_first_of("[( ")); }

// About the prior's sd, as a power of two. So a small change of the prior usually keeps the offset,
// and no rounding of another machine changes it.
double ScaleOfOffset(const v1::ParameterInfo& parameter, double low, double high) {
  double scale = std::abs(high - low) / 2;
  if (!std::isnormal(scale)) scale = parameter.start() == 0 ? 1 : std::abs(parameter.start()) / 2;
  return std::exp2(std::round(std::log2(scale)));
}

void CollectNames(const Syntax& syntax, std::vector<std::string>& names) {
  using enum Syntax::Kind;
  if (syntax.kind == kName || syntax.kind == kCall || syntax.kind == kIndex)
    names.push_back(syntax.text);
  for (const Syntax& child : syntax.children) CollectNames(child, names);
}

bool IsBlinded(const v1::ParameterInfo& parameter) { return parameter.blind_scale() > 0; }

// The names of the chosen parameters, and of the definitions that read them.
class DependentNames {
 public:
  DependentNames(const v1::ModelSpec& spec, const v1::ModelInfo& info,
                 bool (*chosen)(const v1::ParameterInfo&)) {
    std::multimap<std::string, std::string> readers;
    for (const auto* section : {&spec.define(), &spec.derived()}) {
      for (const v1::NamedFormula& entry : *section) {
        for (const std::string& name : NamesIn(entry.formula()))
          readers.emplace(name, StemOf(entry.name()));
      }
    }
    std::vector<std::string> open;
    for (const v1::ParameterInfo& parameter : info.parameters()) {
      if (chosen(parameter)) open.push_back(StemOf(parameter.name()));
    }
    while (!open.empty()) {
      const auto [name, is_new] = names_.insert(open.back());
      open.pop_back();
      if (!is_new) continue;
      for (auto [reader, end] = readers.equal_range(*name); reader != end; ++reader)
        open.push_back(reader->second);
    }
  }

  bool AreReadBy(const std::string& formula) const {
    return std::ranges::any_of(NamesIn(formula),
                               [&](const std::string& name) { return names_.contains(name); });
  }

 private:
  // A formula that does not parse is never evaluated.
  static std::vector<std::string> NamesIn(const std::string& text) {
    std::vector<std::string> names;
    if (const absl::StatusOr<Formula> formula = Formula::Parse(text, ""); formula.ok())
      CollectNames(formula->root, names);
    return names;
  }

  std::set<std::string> names_;
};

}  // namespace

absl::Status MarkBlinded(const v1::ModelSpec& spec, const Parameters& parameters,
                         v1::ModelInfo& info) {
  if (!spec.has_blind()) return absl::OkStatus();
  const v1::Blind& blind = spec.blind();
  const Key key = Key(spec.source()) / "blind";
  if (blind.phrase().empty()) return (key / "phrase").Error("must not be empty");
  if (blind.parameters().empty()) return (key / "parameters").Error("must name a parameter");
  std::vector<std::string> known;
  for (const v1::ParameterSpec& parameter : spec.parameters()) known.push_back(parameter.name());
  for (const v1::ParameterInfo& parameter : info.parameters()) known.push_back(parameter.name());
  for (const auto& [name, value] : spec.fixed()) known.push_back(name);
  const std::set<std::string> existing(known.begin(), known.end());
  const std::set<std::string> asked(blind.parameters().begin(), blind.parameters().end());
  for (const std::string& name : asked) {
    if (existing.contains(name)) continue;
    return (key / "parameters")
        .Error("there is no parameter ", Quoted(name), Suggestion(name, known));
  }

  std::vector<double> low(parameters.size());
  std::vector<double> high(parameters.size());
  // The probability beyond one sd of a normal distribution.
  constexpr double kOneSdTail = 0.16;
  parameters.FromUnitCube(std::vector(low.size(), kOneSdTail), low);
  parameters.FromUnitCube(std::vector(low.size(), 1 - kOneSdTail), high);
  for (size_t i = 0; i < parameters.size(); ++i) {
    v1::ParameterInfo& parameter = *info.mutable_parameters(i);
    if (asked.contains(parameter.name()) || asked.contains(StemOf(parameter.name())))
      parameter.set_blind_scale(ScaleOfOffset(parameter, low[i], high[i]));
  }
  MarkBlindedDerived(spec, info);
  return absl::OkStatus();
}

void MarkBlindedDerived(const v1::ModelSpec& spec, v1::ModelInfo& info) {
  const DependentNames secrets(spec, info, IsBlinded);
  for (const v1::NamedFormula& derived : spec.derived()) {
    if (secrets.AreReadBy(derived.formula())) info.add_blinded_derived(derived.name());
  }
}

void ClearBlindedTruths(v1::ModelInfo& info) {
  for (v1::ParameterInfo& parameter : *info.mutable_parameters()) {
    if (parameter.blind_scale() == 0) continue;
    parameter.clear_truth();
    parameter.clear_start();
  }
}

double OffsetOf(const v1::Blind& blind, const v1::ParameterInfo& parameter) {
  if (parameter.blind_scale() == 0) return 0;
  const std::string digest = Sha256().Text(blind.phrase()).Text(parameter.name()).Digest();
  double uniform = 0;
  for (const unsigned char byte : digest.substr(1, 6)) uniform = (uniform + byte) / 256;
  // An offset near zero would hide nothing.
  constexpr double kSmallest = 0.25;
  return (digest[0] % 2 == 0 ? 1 : -1) * std::lerp(kSmallest, 1, uniform) * parameter.blind_scale();
}

bool ReadsBlinded(const std::string& formula, const v1::ModelSpec& spec,
                  const v1::ModelInfo& info) {
  return DependentNames(spec, info, IsBlinded).AreReadBy(formula);
}

bool ReadsUnsaved(const std::string& formula, const v1::ModelSpec& spec,
                  const v1::ModelInfo& info) {
  const auto is_unsaved = [](const v1::ParameterInfo& parameter) { return parameter.unsaved(); };
  return DependentNames(spec, info, is_unsaved).AreReadBy(formula);
}

absl::Status ReplaceStarts(const v1::ModelSpec& spec, v1::ModelInfo& info) {
  std::vector<std::string> names;
  std::set<std::string> unused;
  for (const auto& [name, value] : spec.start()) unused.insert(name);
  for (v1::ParameterInfo& parameter : *info.mutable_parameters()) {
    names.push_back(parameter.name());
    if (unused.erase(parameter.name()) == 0) continue;
    const double offset = OffsetOf(spec.blind(), parameter);
    const double start = spec.start().at(parameter.name()) - offset;
    const double inside = std::clamp(start, parameter.min(), parameter.max());
    // An offset can round a start on a bound to just beyond it.
    if (!(std::abs(start - inside) <= 1e-12 * std::abs(offset)) || std::isinf(start))
      return BadInput("the start of ", Quoted(parameter.name()), " is outside its prior");
    parameter.set_start(inside);
  }
  if (unused.empty()) return absl::OkStatus();
  return BadInput("there is no free parameter ", Quoted(*unused.begin()), " to start",
                  Suggestion(*unused.begin(), names));
}

}  // namespace steelyard
