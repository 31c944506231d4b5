#include "core/analysis/calibrate/calibrate.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "core/analysis/fit/fit.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/model/levels.h"
#include "core/model/simulation.h"
#include "core/terms/kinds.h"

namespace steelyard {
namespace {

// A trial needs only a mean and an sd, each to a small part of the sd.
constexpr int kTrialChains = 2;
constexpr int kTrialDraws = 300;
constexpr double kLargestTrialRHat = 1.05;
constexpr double kLeastTrialEss = 100;

// What a trial draws random numbers for.
enum TrialStream : uint8_t { kTruthStream, kTablesStream, kFitStream };

v1::TableSpec& TableNamed(v1::ModelSpec& spec, const std::string& name) {
  return *std::ranges::find(*spec.mutable_tables(), name, &v1::TableSpec::name);
}

// Makes each trial's spec and tables from the user's.
class Mocks {
 public:
  static absl::StatusOr<Mocks> Plan(v1::ModelSpec spec, const TableMap& tables,
                                    const v1::CalibrateOptions& options, const Execution& execution,
                                    const ModelLimits& limits) {
    for (const auto& [name, value] : options.truth()) (*spec.mutable_truth())[name] = value;
    Mocks mocks(options);
    ASSIGN_OR_RETURN(mocks.model_, BuildModel(spec, tables, execution, limits));
    for (const v1::ParameterInfo& parameter : mocks.model_->info().parameters()) {
      const double truth = parameter.truth();
      if (!parameter.has_truth() || (truth >= parameter.min() && truth <= parameter.max()))
        continue;
      return BadInput("the truth of ", Quoted(parameter.name()), ", ", truth,
                      ", is outside its prior, which runs from ", parameter.min(), " to ",
                      parameter.max());
    }
    std::vector<double> truths;
    for (const v1::ParameterInfo& parameter : mocks.model_->info().parameters()) {
      if (parameter.has_truth()) truths.push_back(parameter.truth());
    }
    const Parameters& parameters = mocks.model_->parameters();
    if (!options.from_prior() && truths.size() == parameters.size() &&
        !parameters.MeetsConditions(truths))
      return BadInput("the truths do not meet the model's `require`, so no fit could find them");
    RETURN_IF_ERROR(options.split_bank_by().empty() ? mocks.CheckSimulated()
                                                    : mocks.SplitBanks(execution));
    return mocks;
  }

  // How many mocks the bank holds, if it is split.
  size_t count() const { return levels_.names.size(); }

  absl::StatusOr<std::shared_ptr<const Model>> Build(int trial, const Execution& execution,
                                                     const ModelLimits& limits) const {
    v1::ModelSpec spec = model_->spec();
    TableMap tables = model_->tables();
    if (banks_.empty()) Redraw(trial, spec);
    for (size_t i = 0; i < banks_.size(); ++i) LeaveOut(trial, i, spec, tables);
    return BuildModel(spec, tables, execution, limits);
  }

 private:
  explicit Mocks(const v1::CalibrateOptions& options) : options_(options) {}

  Key KeyOf(size_t term) const {
    return Key(model_->spec().source()) / "terms" / model_->spec().terms(term).name();
  }

  absl::Status CheckSimulated() const {
    v1::ModelSpec spec = model_->spec();
    bool any_data = false;
    for (size_t term = 0; term < model_->term_count(); ++term) {
      const std::string& data = model_->term_tables(term).data;
      if (data.empty()) continue;
      any_data = true;
      if (const v1::TableSpec& table = TableNamed(spec, data);
          table.has_simulation() || HasDraws(table)) {
        continue;
      }
      return (KeyOf(term) / "data")
          .Error("calibration draws the data again, but table ", Quoted(data),
                 " is not simulated. Give it `simulate` and `columns`, or take the mocks from the "
                 "bank by naming a column to split the bank by");
    }
    if (!any_data) return BadInput("calibration needs a term with data");
    for (size_t i = 0; i < model_->parameters().size() && options_.from_prior(); ++i) {
      if (model_->parameters().has_proper_prior(i)) continue;
      return BadInput("no truth can be drawn from the unbounded flat prior of ",
                      Quoted(model_->info().parameters(i).name()));
    }
    return absl::OkStatus();
  }

  absl::Status SplitBanks(const Execution& execution) {
    if (options_.from_prior())
      return BadInput(
          "the mocks of a bank have their own truth, which cannot be drawn from the prior");
    for (size_t term = 0; term < model_->term_count(); ++term) {
      const TermTables& tables = model_->term_tables(term);
      if (tables.data.empty()) continue;
      if (tables.banks.size() > 1)
        return KeyOf(term).Error(
            "has several banks, and mocks can be taken only from a single one");
      if (tables.banks.empty())
        return KeyOf(term).Error("has data but no bank to take mocks of them from");
      if (std::ranges::count(banks_, tables.banks[0], &KeptRows::name) == 0)
        banks_.push_back(model_->KeptRowsOf(tables.banks[0]));
    }
    if (banks_.empty()) return BadInput("the model has no bank to split");
    std::vector<const KeptRows*> banks;
    banks.reserve(banks_.size());
    for (const KeptRows& bank : banks_) banks.push_back(&bank);
    const v1::SourceMap no_file;
    const Key key = Key(no_file) / "split_bank_by";
    ASSIGN_OR_RETURN(levels_, FindLevels(key, options_.split_bank_by(), banks, model_->scope(),
                                         "a split", kMostTrials, execution));
    if (count() < 2)
      return key.Error(Quoted(options_.split_bank_by()), " has only one value in the bank");
    return absl::OkStatus();
  }

  void Redraw(int trial, v1::ModelSpec& spec) const {
    const uint64_t seed = options_.fit().seed();
    Random seeds(seed, Purpose::kCalibration, trial, kTablesStream);
    for (v1::TableSpec& table : *spec.mutable_tables()) {
      if (table.has_simulation()) table.mutable_simulation()->set_seed(seeds.Bits());
      if (HasDraws(table)) table.set_seed(seeds.Bits());
    }
    if (!options_.from_prior()) return;
    Random random(seed, Purpose::kCalibration, trial, kTruthStream);
    std::vector<double> cube(model_->parameters().size());
    std::vector<double> truth(cube.size());
    // A model whose `require` keeps under a part in 1e5 of the prior is refused when it is built.
    constexpr int kMostTries = 10'000'000;
    for (int tries = 0; tries < kMostTries; ++tries) {
      for (double& quantile : cube) quantile = random.Uniform();
      model_->parameters().FromUnitCube(cube, truth);
      if (model_->parameters().MeetsConditions(truth)) break;
    }
    for (size_t i = 0; i < truth.size(); ++i)
      (*spec.mutable_truth())[model_->info().parameters(i).name()] = truth[i];
  }

  // Makes one mock of a bank the data, and the rest the bank.
  void LeaveOut(uint32_t mock, size_t index, v1::ModelSpec& spec, TableMap& tables) const {
    const KeptRows& bank = banks_[index];
    const auto replace = [&](const std::string& name, bool own) {
      std::vector<uint32_t> rows;
      for (size_t i = 0; i < bank.indices.size(); ++i) {
        if ((levels_.of_rows[index][i] == mock) == own) rows.push_back(bank.indices[i]);
      }
      v1::TableSpec& table = TableNamed(spec, name);
      table.clear_where();
      table.clear_columns();
      table.set_id("mock " + name);
      tables[table.id()] = std::make_shared<const Table>(bank.table->Select(rows));
    };
    replace(bank.name, false);
    for (size_t term = 0; term < model_->term_count(); ++term) {
      const TermTables& own = model_->term_tables(term);
      if (std::ranges::count(own.banks, bank.name) > 0) replace(own.data, true);
    }
  }

  v1::CalibrateOptions options_;
  std::shared_ptr<const Model> model_;
  std::vector<KeptRows> banks_;
  Levels levels_;
};

// Of a periodic parameter, the value within half a period of `centre`.
double Beside(double centre, double value, const v1::ParameterInfo& parameter) {
  const double period = parameter.max() - parameter.min();
  return parameter.periodic() ? Wrapped(value, centre - period / 2, period) : value;
}

// The part of a parameter's draws that lies below `truth`. A circle is cut opposite `mean`.
double RankOf(double truth, double mean, const FitResult& fit, const v1::ParameterInfo& parameter) {
  if (std::isnan(truth)) return kNaN;
  const size_t column = std::ranges::find(fit.columns, parameter.name()) - fit.columns.begin();
  double below = 0;
  double all = 0;
  for (const ChainRecord& chain : fit.chains) {
    for (size_t i = column; i < chain.rows.size(); i += fit.columns.size(), ++all)
      below += Beside(mean, chain.rows[i], parameter) < Beside(mean, truth, parameter) ? 1 : 0;
  }
  return (below + 0.5) / (all + 1);
}

// Why a trial's fit cannot be relied on, or nothing. Its chains are too short for a fit's verdict.
std::string FaultOf(const v1::FitSummary& summary) {
  for (const v1::ParameterSummary& found : summary.parameters()) {
    if (found.derived() ||
        (found.r_hat() <= kLargestTrialRHat && found.ess_bulk() >= kLeastTrialEss))
      continue;
    return absl::StrFormat(
        "the chains did not converge: %s has an R-hat of %.3f and a bulk ESS of %.0f", found.name(),
        found.r_hat(), found.ess_bulk());
  }
  for (const v1::TermCheck& check : summary.checks()) {
    if (!check.failed()) continue;
    return Cat("term ", Quoted(check.term()), " failed its ", check.name(),
               " check: ", check.detail());
  }
  if (!summary.has_audit() || summary.audit().ok()) return "";
  return absl::StrFormat("the bank is too small: its noise reaches %.2f sd and its drift %.2f",
                         summary.audit().noise(), summary.audit().drift());
}

absl::StatusOr<v1::Trial> RunTrial(const Mocks& mocks, int number, v1::FitOptions options,
                                   const Execution& execution, const ModelLimits& limits) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model,
                   mocks.Build(number, execution, limits));
  options.set_seed(Random(options.seed(), Purpose::kCalibration, number, kFitStream).Bits());
  if (!options.has_chains()) options.set_chains(kTrialChains);
  if (!options.has_draws() && options.sampler() == v1::FitOptions::NUTS)
    options.set_draws(kTrialDraws);
  ASSIGN_OR_RETURN(const FitResult fit, Fit(*model, options, execution));

  v1::Trial trial;
  trial.set_number(number);
  trial.set_reason(FaultOf(fit.summary));
  trial.set_ok(trial.reason().empty());
  for (int i = 0; i < model->info().parameters_size(); ++i) {
    const v1::ParameterInfo& parameter = model->info().parameters(i);
    const v1::ParameterSummary& found = fit.summary.parameters(i);
    v1::TrialEstimate& estimate = *trial.add_parameters();
    estimate.set_name(parameter.name());
    estimate.set_truth(parameter.has_truth() ? parameter.truth() : kNaN);
    estimate.set_mean(parameter.has_truth() ? Beside(parameter.truth(), found.mean(), parameter)
                                            : found.mean());
    estimate.set_sd(found.sd());
    estimate.set_rank(RankOf(estimate.truth(), found.mean(), fit, parameter));
  }
  return trial;
}

}  // namespace

absl::Status RunTrials(const v1::ModelSpec& spec, const TableMap& tables,
                       const v1::CalibrateOptions& options,
                       const std::function<absl::Status(const v1::Trial&)>& report,
                       const Execution& execution, const ModelLimits& limits) {
  const bool split = !options.split_bank_by().empty();
  const int64_t first = options.first_trial();
  if (first < 0 || options.trials() < (split ? 0 : 1))
    return BadInput("calibration needs 1 or more trials, numbered from 0");
  if (first + options.trials() > kMostTrials)
    return OverLimit("trials are numbered below ", kMostTrials);
  // A trial's draws are never written, and each parameter needs its own for a rank.
  v1::ModelSpec all_saved = spec;
  for (v1::ParameterSpec& parameter : *all_saved.mutable_parameters()) parameter.clear_unsaved();
  ASSIGN_OR_RETURN(const Mocks mocks, Mocks::Plan(all_saved, tables, options, execution, limits));
  const int64_t count = mocks.count();
  const int64_t end = options.trials() == 0 ? count : first + options.trials();
  if (split && (end > count || first >= end)) {
    return BadInput("the bank holds ", count, " mocks, so its trials are numbered from 0 to ",
                    count - 1);
  }

  const int64_t batch = execution.pool == nullptr ? 1 : execution.pool->threads();
  for (int64_t start = first; start < end; start += batch) {
    std::vector<absl::StatusOr<v1::Trial>> trials(std::min(batch, end - start));
    execution.For(trials.size(), [&](size_t i) {
      trials[i] = RunTrial(mocks, start + i, options.fit(), execution, limits);
    });
    RETURN_IF_ERROR(execution.status());
    for (size_t i = 0; i < trials.size(); ++i) {
      RETURN_IF_ERROR(At(Cat("trial ", start + i), trials[i].status()));
      RETURN_IF_ERROR(report(*trials[i]));
    }
  }
  return absl::OkStatus();
}

}  // namespace steelyard
