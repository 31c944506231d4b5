#include "client/cli/inputs.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/text.h"
#include "client/cpp/files.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

// Splits at the commas that lie outside brackets, since a group's name may hold one.
std::vector<std::string> SplitItems(const std::string& list) {
  std::vector<std::string> items(1);
  bool in_brackets = false;
  for (const char letter : list) {
    if (letter == '[' || letter == ']') in_brackets = letter == '[';
    if (letter == ',' && !in_brackets) {
      items.emplace_back();
    } else {
      items.back() += letter;
    }
  }
  return items;
}

// Both are empty if there is no `=`.
std::pair<std::string, std::string> NameAndValue(const std::string& item) {
  const size_t equals = item.rfind('=');
  if (equals == std::string::npos) return {};
  return {std::string(absl::StripAsciiWhitespace(item.substr(0, equals))), item.substr(equals + 1)};
}

bool ParseFinite(const std::string& text, double& value) {
  return absl::SimpleAtod(text, &value) && std::isfinite(value);
}

// For Cobaya's run.1.txt and GetDist's run_1.txt, "run". Otherwise nothing.
std::string RootOfChain(const std::filesystem::path& path) {
  const std::string name = path.filename();
  if (fnmatch("?*[._]+([0-9]).txt", name.c_str(), FNM_EXTMATCH) != 0) return "";
  return name.substr(0, path.stem().string().find_last_of("._"));
}

}  // namespace

absl::StatusOr<Assignments> ParseAssignments(const std::string& flag,
                                             const std::vector<std::string>& lists) {
  Assignments values;
  for (const std::string& list : lists) {
    for (const std::string& item : SplitItems(list)) {
      const auto [name, text] = NameAndValue(item);
      if (name.empty()) return BadInput(flag, ": expected NAME=VALUE, not '", item, "'");
      if (values.contains(name)) return BadInput(flag, ": '", name, "' is given twice");
      if (!ParseFinite(text, values[name])) {
        return BadInput(flag, ": '", name, "' needs a finite number, not '", text, "'");
      }
    }
  }
  return values;
}

absl::StatusOr<v1::ScanAxis> ParseScanAxis(const std::string& word) {
  const auto [name, range] = NameAndValue(word);
  const std::vector<std::string> fields = absl::StrSplit(range, ':');
  double first = 0;
  double last = 0;
  int points = 0;
  if (name.empty() || fields.size() != 3 || !ParseFinite(fields[0], first) ||
      !ParseFinite(fields[1], last) || !absl::SimpleAtoi(fields[2], &points)) {
    return BadInput("expected NAME=FIRST:LAST:POINTS, such as om=0.1:0.5:30, not '", word, "'");
  }
  v1::ScanAxis axis;
  axis.set_parameter(name);
  axis.set_min(first);
  axis.set_max(last);
  axis.set_points(points);
  return axis;
}

absl::StatusOr<client::Source> ReadSource(const Arguments& arguments, const Client& client) {
  if (arguments.source) return *arguments.source;
  ASSIGN_OR_RETURN(const Assignments fixed, ParseAssignments("--set", arguments.set));
  ASSIGN_OR_RETURN(const Assignments start, ParseAssignments("--start", arguments.start));
  ASSIGN_OR_RETURN(client::Source source, client::ReadSource(client, arguments.model));
  *source.record.mutable_fixed() = fixed;
  *source.record.mutable_start() = start;
  client::ApplyChanges(source);
  return source;
}

absl::StatusOr<client::Model> LoadModel(const Arguments& arguments, const Client& client) {
  ASSIGN_OR_RETURN(client::Source source, ReadSource(arguments, client));
  return LoadModel(source, client);
}

absl::StatusOr<client::Model> LoadModel(client::Source& source, const Client& client) {
  ASSIGN_OR_RETURN(client::Model model, client::Model::Create(client, source.spec));
  RETURN_IF_ERROR(client::NoteTables(model.uploaded_spec(), source));
  for (const std::string& remark : model.info().remarks()) Note(Cat("Remark: ", remark));
  return model;
}

absl::StatusOr<std::vector<std::string>> UploadEach(const std::vector<std::string>& files,
                                                    const Client& client) {
  std::vector<std::string> ids;
  for (const std::string& file : files) {
    ASSIGN_OR_RETURN(const v1::TableInfo table, client.UploadFiles(client::FilesOfChain(file)));
    ids.push_back(table.id());
  }
  return ids;
}

v1::FitOptions FitOptionsOf(const Arguments& arguments) {
  v1::FitOptions options = arguments.fit;
  options.set_seed(arguments.seed.value_or(0));
  return options;
}

std::filesystem::path OutputPath(const Arguments& arguments) {
  if (!arguments.output.empty()) return arguments.output;
  const std::filesystem::path name = arguments.model.empty() ? arguments.id : arguments.model;
  return "results" / name.stem();
}

absl::StatusOr<std::vector<std::string>> ChainsIn(const std::filesystem::path& source) {
  std::error_code error;
  if (std::filesystem::is_regular_file(source, error)) return std::vector<std::string>{source};
  const bool is_folder = std::filesystem::is_directory(source, error);
  const std::filesystem::path folder = is_folder ? source : (source / "..").lexically_normal();
  // A fit's own files come under the empty root.
  std::map<std::string, std::vector<std::string>> by_root;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string root = RootOfChain(entry.path());
    const bool wanted = is_folder ? !root.empty() || IsChainFile(entry.path().filename())
                                  : !root.empty() && root == source.filename();
    if (wanted) by_root[root].push_back(entry.path());
  }
  if (error || (by_root.empty() && !is_folder)) {
    return BadInput("cannot read the folder ", source.string(), ": ",
                    error ? error.message() : "it does not exist");
  }
  if (by_root.empty())
    return BadInput(source.string(), " holds no chain_1.csv: name the folder of a fit");
  auto& [root, chains] = *by_root.begin();
  if (by_root.size() > 1 && !root.empty()) {
    return BadInput(source.string(), " holds the chains of several runs: name one, as in ",
                    (source / root).string());
  }
  // chain_2 before chain_10.
  std::ranges::sort(chains, {},
                    [](const std::string& name) { return std::pair(name.size(), name); });
  return chains;
}

bool IsChainFile(const std::string& name) {
  return fnmatch("chain_+([0-9]).csv", name.c_str(), FNM_EXTMATCH) == 0;
}

}  // namespace steelyard::cli
