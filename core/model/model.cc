#include "core/model/model.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/formula/integral/integral.h"
#include "core/model/blind.h"
#include "core/model/priors/priors.h"
#include "core/model/scopes.h"
#include "core/simd/arrays.h"
#include "core/simd/instruction_set.h"

namespace steelyard {
namespace {

bool IsNaN(double value) { return std::isnan(value); }

absl::StatusOr<const TermKind*> KindOf(const v1::TermSpec& term, std::span<const TermKind> kinds,
                                       const Key& key) {
  const auto kind = std::ranges::find(kinds, term.kind_case(), &TermKind::message);
  if (kind != kinds.end()) return &*kind;
  const auto name = [](std::string* names, const TermKind& known) { names->append(known.name); };
  return key.Error("needs a kind, one of ", absl::StrJoin(kinds, ", ", name));
}

absl::Status CheckAccepted(const v1::TermSpec& term, const Key& key) {
  for (const std::string& name : term.accept()) {
    if (std::ranges::count(kAcceptable, name) > 0) continue;
    const std::vector<std::string> known(kAcceptable.begin(), kAcceptable.end());
    return key.Error(Quoted(name), " is none of the checks ", absl::StrJoin(known, ", "),
                     Suggestion(name, known));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> Model::Build(const v1::ModelSpec& spec,
                                                          const TableMap& tables,
                                                          std::span<const TermKind> kinds,
                                                          const Execution& execution,
                                                          const ModelLimits& limits) {
  auto model = std::make_shared<Model>();
  model->spec_ = spec;
  ASSIGN_OR_RETURN(const Scope definitions, ScopeOfDefinitions(spec));
  std::vector<const TermKind*> term_kinds;
  for (const v1::TermSpec& term : spec.terms()) {
    ASSIGN_OR_RETURN(term_kinds.emplace_back(),
                     KindOf(term, kinds, Key(spec.source()) / "terms" / term.name()));
    model->term_tables_.push_back(term_kinds.back()->tables(term));
  }
  TableLoader loader(spec, model->term_tables_, definitions, tables, execution, limits);
  RETURN_IF_ERROR(model->AddTables(loader));
  for (const v1::TableSpec& table : spec.tables()) {
    if (table.has_id()) model->tables_[table.id()] = tables.at(table.id());
  }
  model->scope_ = definitions;
  ASSIGN_OR_RETURN(model->parameters_,
                   ReadParameters(spec, loader, limits, execution, model->scope_, model->info_));
  model->info_.set_bytes(model->info_.bytes() + model->parameters_.bytes());
  RETURN_IF_ERROR(model->AddDerived());
  RETURN_IF_ERROR(MarkBlinded(spec, model->parameters_, model->info_));
  RETURN_IF_ERROR(ReplaceStarts(spec, model->info_));
  const absl::Status added = model->AddTerms(term_kinds, loader, execution, limits);
  // After a stop, an error may come of unfinished work.
  RETURN_IF_ERROR(execution.status());
  RETURN_IF_ERROR(added);
  model->info_.set_simd(SimdTargetName());
  for (const std::string& remark : definitions.remarks->All()) model->info_.add_remarks(remark);
  return model;
}

absl::Status Model::AddTables(TableLoader& loader) {
  for (const v1::TableSpec& table : spec_.tables()) {
    ASSIGN_OR_RETURN(const KeptRows* kept,
                     loader.Load(table.name(), Key(spec_.source()) / "tables"));
    HeldTable& held = held_tables_[table.name()] = {kept->table, {}};
    held.kept.resize(kept->table->rows(), kept->indices.size() == kept->table->rows());
    if (kept->indices.size() < held.kept.size()) {
      for (const uint32_t row : kept->indices) held.kept[row] = true;
    }
    v1::TableUse& use = *info_.add_tables();
    use.set_name(table.name());
    use.set_rows_kept(kept->indices.size());
    use.set_rows_cut(kept->cut);
  }
  info_.set_bytes(loader.simulated_bytes());
  return absl::OkStatus();
}

KeptRows Model::KeptRowsOf(const std::string& name) const {
  const HeldTable& held = held_tables_.at(name);
  KeptRows rows = KeptRows::All(name, held.table);
  rows.cut = std::erase_if(rows.indices, [&](uint32_t row) { return !held.kept[row]; });
  return rows;
}

absl::Status Model::AddDerived() {
  Scope scope = scope_;
  Graph graph;
  std::vector<NodeId> outputs;
  for (const v1::NamedFormula& derived : spec_.derived()) {
    ASSIGN_OR_RETURN(Formula formula,
                     (Key(spec_.source()) / "derived" / derived.name()).Parse(derived.formula()));
    ASSIGN_OR_RETURN(outputs.emplace_back(), Binder(graph, scope).Bind(formula));
    scope.definitions.try_emplace(derived.name(), std::move(formula));
    info_.add_derived(derived.name());
  }
  derived_ = ScalarFunction(graph, outputs);
  return absl::OkStatus();
}

absl::Status Model::AddTerms(std::span<const TermKind* const> kinds, TableLoader& loader,
                             const Execution& execution, const ModelLimits& limits) {
  const Key section = Key(spec_.source()) / "terms";
  if (static_cast<size_t>(spec_.terms_size()) > limits.terms) {
    return OverLimit(section.place(), ": a model may have at most ", limits.terms, " terms");
  }
  for (const v1::TermSpec& spec : spec_.terms()) {
    const TermKind& kind = *kinds[terms_.size()];
    TermContext context{{section / spec.name(), scope_},
                        spec_,
                        loader,
                        execution,
                        limits,
                        parameters_.size(),
                        *info_.add_terms()};
    context.limits.bytes -= std::min<size_t>(limits.bytes, info_.bytes());
    context.info.set_name(spec.name());
    context.info.set_kind(std::string(kind.name));
    const double weight = weights_.emplace_back(spec.has_weight() ? spec.weight() : 1);
    if (!(weight >= 0 && std::isfinite(weight)))
      return (context.key / "weight").Error("must be a finite number, 0 or more");
    RETURN_IF_ERROR(CheckAccepted(spec, context.key / "accept"));
    ASSIGN_OR_RETURN(terms_.emplace_back(), kind.make(spec, context));
    info_.set_bytes(info_.bytes() + terms_.back()->bytes());
    const size_t working = terms_.back()->evaluation_bytes() * terms_.back()->points_together();
    info_.set_evaluation_bytes(std::max<size_t>(info_.evaluation_bytes(), working));
  }
  return absl::OkStatus();
}

double Model::LogLikelihood(std::span<const double> point, std::span<double> gradient,
                            const Execution& execution) const {
  Evaluation one{point, gradient};
  LogLikelihoods({&one, 1}, execution);
  return one.value;
}

void Model::LogLikelihoods(std::span<Evaluation> evaluations, const Execution& execution) const {
  for (Evaluation& evaluation : evaluations) {
    std::ranges::fill(evaluation.gradient, 0);
    evaluation.value = 0;
  }
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (weights_[i] > 0) terms_[i]->AddTo(evaluations, weights_[i], execution);
  }
  for (auto& [point, gradient, value] : evaluations) {
    // An undefined slope would mislead a sampler as any number, so the point fails.
    if (std::isfinite(value) && (AllFinite(gradient) || std::ranges::none_of(gradient, IsNaN)))
      continue;
    value = -kInfinity;
    std::ranges::fill(gradient, 0);
  }
}

size_t Model::points_together() const {
  size_t most = 1;
  for (const auto& term : terms_) most = std::max(most, term->points_together());
  return most;
}

std::string Model::Explain(std::span<const double> point) const {
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (weights_[i] == 0) continue;
    std::vector<double> gradient(point.size());
    Evaluation at{point, gradient};
    const std::string integral = FailedIntegral([&] { terms_[i]->AddTo({&at, 1}, 1, {}); });
    const std::string term = Cat("term ", Quoted(spec_.terms(i).name()), ": ");
    if (!std::isfinite(terms_[i]->LogLikelihood(point)))
      return Cat(term, terms_[i]->Explain(point), integral.empty() ? "" : "; ", integral);
    const auto slope = std::ranges::find_if(gradient, IsNaN);
    if (slope == gradient.end()) continue;
    return Cat(term, "its slope by ", Quoted(info_.parameters(slope - gradient.begin()).name()),
               " is undefined");
  }
  return "";
}

void Model::Derive(std::span<const double> point, std::span<double> derived) const {
  if (!derived.empty()) derived_.Evaluate(point, derived);
}

int64_t Model::cost() const {
  int64_t rows = 0;
  for (const auto& term : terms_) rows += term->cost();
  return rows;
}

bool Model::has_bank() const {
  return std::ranges::any_of(term_tables_, [](const TermTables& term) {
    return !term.banks.empty() || term.data_are_samples;
  });
}

std::vector<v1::BankHealth> Model::Health(std::span<const double> point,
                                          const Execution& execution) const {
  std::vector<v1::BankHealth> health;
  for (size_t i = 0; i < terms_.size(); ++i) {
    for (v1::BankHealth& bank : terms_[i]->Health(point, execution))
      health.emplace_back(std::move(bank)).set_term(spec_.terms(i).name());
  }
  return health;
}

absl::StatusOr<Table> KeptTable(const v1::ModelSpec& spec, const std::string& name,
                                const TableMap& tables, const Execution& execution,
                                const ModelLimits& limits) {
  v1::ModelSpec shifted = spec;

  shifted.mutable_truth()->insert(spec.fixed().begin(), spec.fixed().end());
  shifted.clear_terms();
  ASSIGN_OR_RETURN(const Scope definitions, ScopeOfDefinitions(shifted));
  TableLoader loader(shifted, {}, definitions, tables, execution, limits);
  ASSIGN_OR_RETURN(const KeptRows* kept, loader.Load(name, Key(shifted.source()) / "tables"));
  return kept->table->Select(kept->indices);
}

}  // namespace steelyard
