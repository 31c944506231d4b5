// What a term finds when it tests itself against its data. core/analysis/checks gives the verdict.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/numbers.h"
#include "core/base/parallel.h"
#include "core/model/figure.h"

namespace steelyard {

namespace v1 {
class ModelSpec;
class TermSpec;
}  // namespace v1

// The names of the checks that can fail a fit, which are what a term's `accept` may list.
inline constexpr std::string_view kMisfit = "misfit";
// A pattern in the residuals is one kind of misfit, so accepting kMisfit accepts this too.
inline constexpr std::string_view kResiduals = "residuals";
inline constexpr std::string_view kCoverage = "coverage";
inline constexpr std::string_view kProposal = "proposal";
inline constexpr std::array kAcceptable = {kMisfit, kResiduals, kCoverage, kProposal};
// This one only counts rows.
inline constexpr std::string_view kLeftOut = "left_out";

// A term makes up to four checks. These chances keep false failures of sound fits well under one in
// a thousand, and false cautions near one in a hundred.
inline constexpr double kChanceOfAProblem = 1e-4;
inline constexpr double kChanceOfACaution = 3e-3;

// No test's distribution is known further into its tail.
inline constexpr double kLeastKnownChance = 1e-12;

struct CheckContext {
  const v1::ModelSpec& spec;
  const v1::TermSpec& term;
  // The most probable point known, and draws of the posterior, of which there may be none.
  std::span<const double> best;
  Draws draws;
  // Of the term. It is positive.
  double weight;
  // How many free parameters the term depends on.
  size_t parameters;
  const Execution& execution;
};

struct Finding {
  enum class Concern : uint8_t { kNone, kCaution, kProblem };

  static Finding NotChecked(std::string_view name, std::string reason) {
    return {.name = name, .detail = std::move(reason), .checked = false};
  }

  // What it is, if it was picked from `tries` like it.
  Concern Verdict(double tries) const {
    if (!(tries * chance < kChanceOfACaution)) return Concern::kNone;
    return tries * chance < kChanceOfAProblem || concern == Concern::kNone ? concern
                                                                           : Concern::kCaution;
  }

  std::string_view name;
  // What was found, or why nothing could be. It starts in lower case and has no full stop.
  std::string detail;
  double statistic = kNaN;
  double p_value = kNaN;
  // That a sound model would cause the concern. It is 0 where chance plays no part.
  double chance = p_value;
  // What the finding amounts to if it is beyond chance, and sentences on what to do then.
  Concern concern = Concern::kNone;
  std::string advice = {};
  bool checked = true;
};

}  // namespace steelyard
