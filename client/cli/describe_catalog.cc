#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/cli/describe.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

// The server takes this much of an id for the whole.
std::string ShortId(const std::string& id) { return id.substr(0, 12); }

std::string CountIfAny(int64_t count) { return count > 0 ? Count(count) : ""; }

std::string Names(const std::vector<std::string>& names) {
  constexpr size_t kShown = 6;
  if (names.size() <= kShown) return absl::StrJoin(names, ", ");
  return Cat(absl::StrJoin(names.begin(), names.begin() + kShown - 1, ", "), " and ",
             names.size() - kShown + 1, " more");
}

std::string FilesOf(const v1::TableInfo& table) {
  return Names({table.files().begin(), table.files().end()});
}

std::string ParametersOf(const v1::ModelInfo& model) {
  if (model.parameters().empty()) return "No free parameters.\n";
  TextTable table({"<parameter", "<prior", "min", "max", "start", "truth"});
  const auto bound = [](double value) { return std::isinf(value) ? "" : InFull(value); };
  const auto add_row = [&](size_t i) {
    const v1::ParameterInfo& p = model.parameters(i);
    table.Add({p.name(), p.prior(), bound(p.min()), bound(p.max()),
               p.has_start() ? InFull(p.start()) : "", p.has_truth() ? InFull(p.truth()) : ""});
  };
  ForEachShown(
      model.parameters_size(),
      [&](size_t i) { return std::string_view(model.parameters(i).name()); },
      [](size_t) { return 0.0; }, add_row, [&](std::string note) { table.Add({std::move(note)}); });
  if (model.derived().empty()) return table.Render();
  return Cat(table.Render(), "Derived: ", absl::StrJoin(model.derived(), ", "), "\n");
}

std::string TablesOf(const v1::ModelInfo& model) {
  TextTable table({"<table", "rows kept", "rows cut"});
  for (const v1::TableUse& use : model.tables()) {
    table.Add({use.name(), Count(use.rows_kept()), Count(use.rows_cut())});
  }
  return model.tables().empty() ? "" : table.Render() + "\n";
}

std::string TermsOf(const v1::ModelInfo& model) {
  TextTable table({"<term", "<kind", "data rows", "data outside", "data without bank", "bank rows",
                   "bank outside", "bins", "<solver"});
  for (const v1::TermInfo& term : model.terms()) {
    table.Add({term.name(), term.kind(), CountIfAny(term.data_rows()),
               CountIfAny(term.data_outside()), CountIfAny(term.data_without_bank()),
               CountIfAny(term.bank_rows()), CountIfAny(term.bank_outside()),
               CountIfAny(term.bins()), term.solver()});
  }
  return table.Render();
}

TextTable RunTable() {
  return TextTable({"<run", "<state", "done", "<sampler", "seed", "<model", "<owner", "<created"});
}

std::vector<std::string> RunRow(const v1::Run& run) {
  double done = 0;
  double total = 0;
  for (const v1::ChainProgress& chain : run.chains()) {
    done += chain.done();
    total += chain.total();
  }
  return {run.id(),
          absl::AsciiStrToLower(v1::Run::State_Name(run.state())),
          Cat(total > 0 ? std::floor(100 * done / total) : 0, "%"),
          absl::AsciiStrToLower(v1::FitOptions::Sampler_Name(run.options().sampler())),
          Cat(run.options().seed()),
          ShortId(run.model_id()),
          run.owner(),
          run.created()};
}

}  // namespace

std::string Describe(const v1::FunctionList& list) {
  constexpr size_t kUsageWidth = 36;
  std::string text;
  std::string kind;
  for (const v1::FunctionInfo& function : list.functions()) {
    if (function.kind() != kind) {
      kind = function.kind();
      text += Cat(text.empty() ? "" : "\n", absl::AsciiStrToUpper(kind), "S\n");
    }
    std::string usage = "  " + function.usage();
    const bool fits = usage.size() + 2 <= kUsageWidth;
    usage +=
        fits ? std::string(kUsageWidth - usage.size(), ' ') : "\n" + std::string(kUsageWidth, ' ');
    text += function.help().empty() ? Cat("  ", function.usage(), "\n")
                                    : Cat(usage, function.help(), "\n");
  }
  return text;
}

std::string Describe(const v1::TableInfo& table) {
  TextTable columns({"<column", "<kind", "no number", "min", "max"});
  for (const v1::ColumnInfo& column : table.columns()) {
    const bool ranged = column.missing() < table.rows();
    columns.Add({column.name(), column.text() ? "text" : "numbers", CountIfAny(column.missing()),
                 ranged ? Digits(column.min(), 6) : "", ranged ? Digits(column.max(), 6) : ""});
  }
  return Cat("Table ", table.id(), "\n", Count(table.rows()), " rows in ", Bytes(table.bytes()),
             table.files().empty() ? "" : ", from ", FilesOf(table), ".\n\n", columns.Render());
}

std::string Describe(const v1::TableList& list) {
  TextTable rows({"<table", "rows", "columns", "memory", "<files"});
  for (const v1::TableInfo& table : list.tables()) {
    rows.Add({ShortId(table.id()), Count(table.rows()), Count(table.columns_size()),
              Bytes(table.bytes()), FilesOf(table)});
  }
  return list.tables().empty() ? "No tables.\n" : rows.Render();
}

std::string Describe(const v1::ModelInfo& model) {
  return Cat(ParametersOf(model), "\n", TablesOf(model), TermsOf(model), "\nModel ",
             ShortId(model.id()), " is valid. It takes ", Bytes(model.bytes()),
             " of memory beyond its uploaded tables, and runs on ", model.simd(), ".\n");
}

std::string Describe(const v1::ModelList& list) {
  TextTable rows({"<model", "<name", "memory", "<parameters"});
  for (const v1::ModelInfo& model : list.models()) {
    std::vector<std::string> names;
    for (const v1::ParameterInfo& parameter : model.parameters()) names.push_back(parameter.name());
    std::set<std::string> stems;
    for (const auto& [stem, id] : list.ids_by_name()) {
      if (id == model.id()) stems.insert(stem);
    }
    rows.Add({ShortId(model.id()), absl::StrJoin(stems, ", "), Bytes(model.bytes()), Names(names)});
  }
  return list.models().empty() ? "No models.\n" : rows.Render();
}

std::string Describe(const v1::Run& run) {
  TextTable table = RunTable();
  table.Add(RunRow(run));
  std::string text = table.Render();
  if (run.state() == v1::Run::FAILED) text += "\n" + run.error() + "\n";
  if (run.state() == v1::Run::FINISHED) text += "\n" + Describe(run.summary());
  return text;
}

std::string Describe(const v1::RunList& list) {
  TextTable table = RunTable();
  for (const v1::Run& run : list.runs()) table.Add(RunRow(run));
  return list.runs().empty() ? "No runs.\n" : table.Render();
}

std::string Describe(const v1::Empty& /*nothing*/) { return ""; }

}  // namespace steelyard::cli
