#include "core/io/model_file/model_file.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/model_file/toml_section.h"
#include "core/io/tables/decode.h"

namespace steelyard {
namespace {

constexpr int64_t kLargestWhole = std::numeric_limits<int64_t>::max();

void ReadBlind(const TomlValue& value, v1::Blind& blind) {
  const TomlSection keys(value, "[blind]", {"parameters", "phrase"});
  if (const auto parameters = keys.Need("parameters")) {
    for (const TomlValue& name : parameters->Items()) blind.add_parameters(name.String());
  }
  if (const auto phrase = keys.Need("phrase")) blind.set_phrase(phrase->String());
}

template <typename Message>
void ReadNamed(const std::optional<TomlValue>& section, void (*read)(const TomlValue&, Message&),
               google::protobuf::RepeatedPtrField<Message>& messages) {
  if (!section) return;
  for (const auto& [name, value] : section->Entries()) {
    Message& message = *messages.Add();
    message.set_name(name);
    read(value, message);
  }
}

void ReadPaths(const TomlValue& value, v1::TableFiles& files) {
  for (const TomlValue& item : value.Items()) {
    files.add_paths(item.String());
    if (item.String().empty()) item.Fail("the path is empty");
  }
  if (files.paths().empty()) return value.Fail("the list names no file");
  if (value.is_list() || files.paths(0).find_first_of("*?[") != std::string::npos) {
    files.mutable_format()->set_add_source(true);
  }
}

void ReadFileKeys(const TomlSection& keys, v1::TableSpec& table) {
  v1::TableFormat& format = *table.mutable_files()->mutable_format();
  if (const auto names = keys.Find("names")) {
    for (const TomlValue& name : names->Items()) format.add_names(name.String());
  }
  if (const auto hdu = keys.Find("hdu")) {
    format.set_hdu(hdu->is_number() ? Cat(hdu->Whole(0, kLargestWhole)) : hdu->String());
  }
  if (const auto key = keys.Find("key")) format.set_key(key->String());
  if (const auto seed = keys.Find("seed")) table.set_seed(seed->Whole(0, kLargestWhole));
  if (const auto columns = keys.Find("columns")) {
    for (const TomlValue& column : columns->Items()) table.add_columns(column.String());
  }
}

void ReadMatrixKeys(const TomlSection& keys, v1::TableFormat& format) {
  format.set_matrix(true);
  if (const auto key = keys.Find("key")) format.set_key(key->String());
  if (const auto inverse = keys.Find("inverse")) format.set_inverse(inverse->Boolean());
  if (const auto packed = keys.Find("packed")) {
    const bool upper = packed->Choice({"upper", "lower"}) == 0;
    format.set_packed(upper ? v1::TableFormat::UPPER : v1::TableFormat::LOWER);
  }
}

void ReadTableKeys(const TomlValue& value, v1::TableSpec& table) {
  const TomlSection any(value, "a table",
                        {"file", "names", "hdu", "simulate", "seed", "columns", "matrix", "key",
                         "packed", "inverse", "where"});
  if (const auto where = any.Find("where")) table.set_where(where->Formula());
  if (const auto file = any.Find("file")) {
    const TomlSection keys(value, "a table with 'file'",
                           {"file", "names", "hdu", "key", "columns", "seed", "where"});
    ReadPaths(*file, *table.mutable_files());
    ReadFileKeys(keys, table);
  } else if (const auto rows = any.Find("simulate")) {
    const TomlSection keys(value, "a simulated table", {"simulate", "seed", "columns", "where"});
    v1::Simulation& simulation = *table.mutable_simulation();
    simulation.set_rows(rows->Whole(1, kLargestWhole));
    if (const auto seed = keys.Find("seed")) simulation.set_seed(seed->Whole(0, kLargestWhole));
    if (const auto columns = keys.Need("columns")) {
      for (const TomlValue& column : columns->Items()) simulation.add_columns(column.String());
    }
  } else if (const auto matrix = any.Find("matrix")) {
    const TomlSection keys(value, "a matrix", {"matrix", "key", "packed", "inverse"});
    table.mutable_files()->add_paths(matrix->String());
    ReadMatrixKeys(keys, *table.mutable_files()->mutable_format());
  } else {
    value.Fail("a table needs one of the keys 'file', 'simulate' and 'matrix'");
  }
}

void ReadTableSpec(const TomlValue& value, v1::TableSpec& table) {
  if (value.is_table()) return ReadTableKeys(value, table);
  if (!value.is_string() && !value.is_list()) return value.FailType("a path in quotes, or a table");
  ReadPaths(value.As("file"), *table.mutable_files());
}

void ReadPrior(const TomlValue& value, v1::ParameterSpec& parameter) {
  if (value.is_number()) return parameter.set_value(value.Number());
  if (!value.is_string()) return value.FailType("a prior in quotes, or a number");
  parameter.set_prior(value.String());
}

void ReadParameter(const TomlValue& value, v1::ParameterSpec& parameter) {
  if (!value.is_table()) {
    value.As("prior");
    return ReadPrior(value, parameter);
  }
  const TomlSection keys(
      value, "a parameter",
      {"prior", "min", "max", "start", "truth", "label", "by", "periodic", "save"});
  if (const auto prior = keys.Need("prior")) ReadPrior(*prior, parameter);
  if (const auto min = keys.Find("min")) parameter.set_min(min->Number());
  if (const auto max = keys.Find("max")) parameter.set_max(max->Number());
  if (const auto start = keys.Find("start")) parameter.set_start(start->Number());
  if (const auto truth = keys.Find("truth")) parameter.set_truth(truth->Number());
  if (const auto label = keys.Find("label")) parameter.set_label(label->String());
  if (const auto by = keys.Find("by")) parameter.set_by(by->String());
  if (const auto periodic = keys.Find("periodic")) parameter.set_periodic(periodic->Boolean());
  if (const auto save = keys.Find("save")) parameter.set_unsaved(!save->Boolean());
}

void ReadFormula(const TomlValue& value, v1::NamedFormula& formula) {
  formula.set_formula(value.Formula());
}

void ReadAxis(const TomlValue& value, v1::Axis& axis) {
  if (value.is_string()) return axis.set_on(value.As("on").String());
  const TomlSection keys(value, "an axis", {"on", "min", "max", "bins", "edges"});
  if (const auto on = keys.Need("on")) axis.set_on(on->Formula());
  if (const auto min = keys.Find("min")) axis.set_min(min->Number());
  if (const auto max = keys.Find("max")) axis.set_max(max->Number());
  if (const auto bins = keys.Find("bins")) {
    axis.set_bins(static_cast<int32_t>(bins->Whole(1, std::numeric_limits<int32_t>::max())));
  }
  if (const auto edges = keys.Find("edges")) {
    for (const TomlValue& edge : edges->Items()) axis.add_edges(edge.Number());
    if (axis.edges_size() < 2) edges->Fail("bins need at least two edges");
  }
}

void ReadAxes(const std::optional<TomlValue>& value,
              google::protobuf::RepeatedPtrField<v1::Axis>& axes) {
  if (!value) return;
  for (const TomlValue& item : value->Items()) ReadAxis(item, *axes.Add());
}

// Unless `required`, the keys may all be missing.
void ReadBankKeys(const TomlSection& keys, bool required, v1::Reweighting& term) {
  if (const auto bank = required ? keys.Need("bank") : keys.Find("bank"))
    term.set_bank(bank->String());
  const std::optional<TomlValue> drawn_at = keys.Find("drawn_at");
  if (const auto proposal =
          required && !drawn_at ? keys.Need("log_proposal") : keys.Find("log_proposal"))
    term.set_log_proposal(proposal->Formula());
  if (const auto factor = keys.Find("bank_weight")) term.set_bank_weight(factor->Formula());
  if (!drawn_at) return;
  for (const auto& [name, value] : drawn_at->Entries())
    (*term.mutable_drawn_at())[name] = value.Number();
}

void ReadComponent(const TomlValue& value, v1::BinnedTerm::Component& component) {
  const TomlSection keys(value, "a component",
                         {"bank", "log_density", "log_proposal", "drawn_at", "bank_weight"});
  ReadBankKeys(keys, true, *component.mutable_reweighting());
  if (const auto density = keys.Need("log_density"))
    component.mutable_reweighting()->set_log_density(density->Formula());
}

void ReadReweighting(const TomlSection& keys, v1::Reweighting& term) {
  const bool in_components = keys.Find("components").has_value();
  if (const auto data = keys.Need("data")) term.set_data(data->String());
  ReadBankKeys(keys, !in_components && !keys.Find("event"), term);
  if (const auto density = in_components ? keys.Find("log_density") : keys.Need("log_density"))
    term.set_log_density(density->Formula());
  ReadAxes(keys.Find("strata"), *term.mutable_strata());
}

// The words are in the order of the schema's enumeration.
v1::BinnedTerm::Normalization ReadNormalization(const TomlSection& keys) {
  const std::optional<TomlValue> normalize = keys.Find("normalize");
  return static_cast<v1::BinnedTerm::Normalization>(normalize ? normalize->Choice({"data", "none"})
                                                              : 0);
}

void ReadRowsTerm(const TomlSection& keys, v1::TermSpec& spec) {
  v1::RowsTerm& term = *spec.mutable_rows();
  if (const auto data = keys.Find("data")) term.set_data(data->String());
  if (const auto density = keys.Need("log_density")) term.set_log_density(density->Formula());
}

void ReadUnbinnedTerm(const TomlSection& keys, v1::TermSpec& spec) {
  v1::UnbinnedTerm& term = *spec.mutable_unbinned();
  ReadReweighting(keys, *term.mutable_reweighting());
  if (const auto event = keys.Find("event")) term.set_event(event->String());
  if (const auto prior = keys.Find("log_sample_prior")) term.set_log_sample_prior(prior->Formula());
  term.set_normalize(ReadNormalization(keys));
}

// The words are in the order of the schema's enumerations.
void ReadBinnedTerm(const TomlSection& keys, v1::TermSpec& spec) {
  v1::BinnedTerm& term = *spec.mutable_binned();
  ReadReweighting(keys, *term.mutable_reweighting());
  ReadAxes(keys.Need("axes"), *term.mutable_axes());
  if (const auto statistic = keys.Find("statistic")) {
    term.set_statistic(static_cast<v1::BinnedTerm::Statistic>(
        statistic->Choice({"effective", "poisson", "barlow_beeston", "chi2"})));
  }
  term.set_normalize(ReadNormalization(keys));
  ReadNamed(keys.Find("components"), ReadComponent, *term.mutable_components());
}

void ReadGaussianTerm(const TomlSection& keys, v1::TermSpec& spec) {
  v1::GaussianTerm& term = *spec.mutable_gaussian();
  if (const auto data = keys.Need("data")) term.set_data(data->String());
  if (const auto y = keys.Need("y")) term.set_y(y->Formula());
  if (const auto mean = keys.Need("mean")) term.set_mean(mean->Formula());
  if (const auto variance = keys.Find("variance")) term.set_variance(variance->Formula());
  if (const auto kernel = keys.Find("kernel")) term.set_kernel(kernel->Formula());
  if (const auto covariance = keys.Find("covariance")) term.set_covariance(covariance->String());
  if (const auto scale = keys.Find("scale")) term.set_scale(scale->Formula());
  if (const auto groups = keys.Find("groups")) term.set_groups(groups->Formula());
  // Writing out the default does not change the model's id.
  if (const auto log_det = keys.Find("log_det"); log_det && !log_det->Boolean())
    term.set_log_det(false);
  if (const auto x = keys.Find("x")) {
    for (const TomlValue& input : x->Items()) term.add_x(input.Formula());
  }
}

struct TermForm {
  std::string kind;
  std::vector<std::string> keys;
  void (*read)(const TomlSection&, v1::TermSpec&);
};

void ReadTerm(const TomlValue& value, v1::TermSpec& term) {
  const std::vector<TermForm> forms = {
      {"rows", {"kind", "weight", "accept", "data", "log_density"}, ReadRowsTerm},
      {"unbinned",
       {"kind", "weight", "accept", "data", "bank", "log_density", "log_proposal", "drawn_at",
        "bank_weight", "strata", "event", "log_sample_prior", "normalize"},
       ReadUnbinnedTerm},
      {"binned",
       {"kind", "weight", "accept", "data", "bank", "log_density", "log_proposal", "drawn_at",
        "bank_weight", "strata", "axes", "statistic", "normalize", "components"},
       ReadBinnedTerm},
      {"gaussian",
       {"kind", "weight", "accept", "data", "y", "mean", "variance", "kernel", "x", "covariance",
        "scale", "groups", "log_det"},
       ReadGaussianTerm},
  };
  if (!value.is_table()) return value.Fail("each term needs a heading of its own, [terms.NAME]");
  std::vector<std::string> kinds;
  std::vector<std::string> all_keys;
  for (const TermForm& form : forms) {
    kinds.push_back(form.kind);
    for (const std::string& key : form.keys) {
      if (std::ranges::find(all_keys, key) == all_keys.end()) all_keys.push_back(key);
    }
  }
  const std::optional<TomlValue> kind = TomlSection(value, "a term", all_keys).Need("kind");
  if (!kind) return;
  const TermForm& form = forms[kind->Choice(kinds)];
  const TomlSection keys(value, Cat("a term of kind '", form.kind, "'"), form.keys);
  if (const auto weight = keys.Find("weight")) term.set_weight(weight->Number());
  if (const auto accept = keys.Find("accept")) {
    for (const TomlValue& name : accept->Items()) term.add_accept(name.String());
  }
  form.read(keys, term);
}

// toml++ bounds the nesting of brackets, but recurses on dotted keys without limit. A key lies on
// one line, so a bound on a line's dots bounds that too. Outside a heading, dots after the
// last = belong to values.
absl::Status CheckKeyDepth(std::string_view name, std::string_view text) {
  constexpr int kMostDots = 1000;
  size_t number = 0;
  for (const absl::string_view line : absl::StrSplit(ToAbsl(text), '\n')) {
    ++number;
    const bool heading = absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "[");
    const absl::string_view keys = heading ? line : line.substr(0, line.rfind('=') + 1);
    if (std::ranges::count(keys, '.') > kMostDots) {
      return OverLimit(name, ":", number, ": the keys of a line may hold at most ", kMostDots,
                       " dots; if this is a list, break it over several lines");
    }
  }
  return absl::OkStatus();
}

absl::Status SyntaxError(std::string_view name, std::string_view text,
                         const toml::parse_error& error) {
  const toml::source_position place = error.source().begin;
  const std::vector<absl::string_view> lines = absl::StrSplit(ToAbsl(text), '\n');
  const std::string line(place.line - 1 < lines.size() ? lines[place.line - 1] : "");
  const bool pasted = line.find("\u00A0") != std::string::npos ||
                      line.find("\u201C") != std::string::npos ||
                      line.find("\u201D") != std::string::npos;
  return BadInput(ValidUtf8(
      Cat(name, ":", place.line, ": not valid TOML at column ", place.column, " of ",
          Quoted(line.substr(0, line.find('\r'))), ": ", error.description().substr(0, 300),
          pasted ? ". The line holds a no-break space or a curly quote: type it again" : "")));
}

}  // namespace

absl::StatusOr<v1::ModelSpec> ParseModelFile(std::string_view name, std::string_view text) {
  if (text.size() > kLargestModelFile) {
    return OverLimit(name, ": a model file may hold at most ", FormatBytes(kLargestModelFile));
  }
  std::string storage;
  const absl::StatusOr<std::string_view> plain = PlainText(text, storage);
  RETURN_IF_ERROR(At(name, plain.status()));
  RETURN_IF_ERROR(CheckKeyDepth(name, *plain));
  toml::table root;
  try {
    root = toml::parse(*plain);
  } catch (const toml::parse_error& error) {
    return SyntaxError(name, *plain, error);
  }
  if (root.empty()) return BadInput(name, ": the model file is empty");

  v1::ModelSpec spec;
  spec.mutable_source()->set_file(ValidUtf8(name));
  TomlFile file = {spec.mutable_source()};
  const TomlSection sections(
      TomlValue(root, "", 1, file), "a model file",
      {"tables", "parameters", "define", "derived", "terms", "require", "blind"});
  if (const auto require = sections.Find("require")) {
    for (const TomlValue& condition : require->Items()) spec.add_require(condition.String());
  }
  if (const auto blind = sections.Find("blind")) ReadBlind(*blind, *spec.mutable_blind());
  ReadNamed(sections.Find("tables"), ReadTableSpec, *spec.mutable_tables());
  ReadNamed(sections.Find("parameters"), ReadParameter, *spec.mutable_parameters());
  ReadNamed(sections.Find("define"), ReadFormula, *spec.mutable_define());
  ReadNamed(sections.Find("derived"), ReadFormula, *spec.mutable_derived());
  ReadNamed(sections.Find("terms"), ReadTerm, *spec.mutable_terms());
  if (!file.error.ok()) {
    return absl::InvalidArgumentError(ValidUtf8(std::string(file.error.message())));
  }
  return spec;
}

}  // namespace steelyard
