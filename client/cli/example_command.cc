// The files of examples/ are compiled in, so that an installed program needs no other file.

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/output_folder.h"
#include "client/cli/text.h"
#include "client/cpp/files.h"
#include "core/base/status.h"
#include "google/protobuf/struct.pb.h"

namespace steelyard::cli {
namespace {

struct ExampleFile {
  std::string name;
  std::string_view text;

  std::string stem() const { return std::filesystem::path(name).stem(); }
  bool is_model() const { return name.ends_with(".toml"); }
  // The other files are data.
  bool is_example() const { return is_model() || name.ends_with(".py"); }
};

const std::vector<ExampleFile>& ExampleFiles() {
  static const std::vector<ExampleFile> files = {
#include "example_files.inc"
  };
  return files;
}

// The first sentence of the comment or docstring that the file begins with.
std::string FirstSentence(const ExampleFile& example) {
  std::string sentence;
  for (const absl::string_view word :
       absl::StrSplit(ToAbsl(example.text), absl::ByAnyChar("#\" \n"), absl::SkipEmpty())) {
    absl::StrAppend(&sentence, sentence.empty() ? "" : " ", word);
    if (word.back() == '.' || word.back() == ':') break;
  }
  return sentence.substr(0, sentence.size() - 1);
}

// The example, and the files that it names in quotes.
std::vector<ExampleFile> FilesOf(const ExampleFile& example) {
  std::vector<ExampleFile> files = {example};
  for (const ExampleFile& file : ExampleFiles()) {
    if (example.text.find('"' + file.name + '"') != std::string_view::npos) files.push_back(file);
  }
  return files;
}

std::string NamesOf(const std::vector<ExampleFile>& files) {
  return absl::StrJoin(files, ", ",
                       [](std::string* out, const ExampleFile& file) { *out += file.name; });
}

// Quoted if a shell would read it as anything else.
std::string ShellWord(const std::string& path) {
  const bool plain = std::ranges::all_of(path, [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains("_-./", letter);
  });
  return plain ? path : Cat("'", absl::StrReplaceAll(path, {{"'", R"('\'')"}}), "'");
}

void ListExamples(bool json) {
  std::map<std::string, std::string> examples;
  for (const ExampleFile& file : ExampleFiles()) {
    if (file.is_example()) examples[file.stem()] = FirstSentence(file);
  }
  TextTable table({"<example", "<about"});
  google::protobuf::Struct list;
  for (const auto& [name, about] : examples) {
    table.Add({name, about});
    (*list.mutable_fields())[name].set_string_value(about);
  }
  Print(json ? Json(list) : table.Render() + "\nWrite one out with: steelyard example NAME\n");
}

// Writes nothing if that would replace a file which differs: it may hold the user's work.
absl::Status WriteExample(const std::vector<ExampleFile>& files, OutputFolder& folder) {
  RETURN_IF_ERROR(folder.CheckWritable());
  for (const ExampleFile& file : files) {
    const std::filesystem::path path = folder.path() / file.name;
    std::error_code error;
    if (!std::filesystem::exists(std::filesystem::symlink_status(path, error))) {
      RETURN_IF_ERROR(folder.Write(file.name, file.text));
    } else if (!std::filesystem::is_regular_file(path, error) ||
               client::ReadSmallFile(path).value_or("") != file.text) {
      return BadInput(path.lexically_normal().string(),
                      " exists, and is left as it is: name another folder with -o");
    }
  }
  return folder.Commit();
}

}  // namespace

Outcome Example(const Arguments& arguments) {
  if (arguments.example.empty()) {
    ListExamples(arguments.json);
    return kDone;
  }
  const auto example = std::ranges::find_if(ExampleFiles(), [&](const ExampleFile& file) {
    return file.is_example() &&
           (file.stem() == arguments.example || file.name == arguments.example);
  });
  if (example == ExampleFiles().end()) {
    return BadInput("there is no example '", arguments.example,
                    "': `steelyard example` lists them");
  }
  const std::vector<ExampleFile> files = FilesOf(*example);
  OutputFolder folder(arguments.output);
  RETURN_IF_ERROR(WriteExample(files, folder));

  if (arguments.json) {
    google::protobuf::Struct result;
    auto& paths = *(*result.mutable_fields())["files"].mutable_list_value();
    for (const ExampleFile& file : files) {
      paths.add_values()->set_string_value((folder.path() / file.name).lexically_normal().string());
    }
    Print(Json(result));
  } else {
    Print(Cat("Wrote ", NamesOf(files),
              ". Run: ", example->is_model() ? "steelyard fit " : "python ",
              ShellWord((folder.path() / example->name).lexically_normal()), "\n"));
  }
  return kDone;
}

}  // namespace steelyard::cli
