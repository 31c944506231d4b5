#include <algorithm>
#include <fstream>

#include "client/cli/columns.h"
#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/inputs.h"
#include "client/cli/output_folder.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

using ByteSink = std::function<absl::Status(std::string_view)>;

// Runs `produce` with a sink for one file: standard output, a device or pipe, or a regular file
// that is replaced only when whole.
absl::Status WriteOneFile(const std::string& name,
                          const std::function<absl::Status(const ByteSink&)>& produce) {
  namespace fs = std::filesystem;
  if (name.empty() || name == "-" || name == "/dev/stdout") {
    return produce([](std::string_view bytes) {
      Print(bytes);
      return absl::OkStatus();
    });
  }
  std::error_code error;
  if (fs::is_directory(name, error) || name.ends_with('/')) return BadInput(name, " is a folder");
  if (fs::is_other(name, error)) {
    std::ofstream device(name, std::ios::binary);
    return produce([&](std::string_view bytes) {
      device << bytes << std::flush;
      return device ? absl::OkStatus() : absl::DataLossError("cannot write " + name);
    });
  }
  const fs::path path =
      fs::is_symlink(name, error) ? fs::weakly_canonical(name, error) : fs::path(name);
  OutputFolder folder(path.parent_path());
  RETURN_IF_ERROR(folder.CheckWritable());
  RETURN_IF_ERROR(
      produce([&](std::string_view bytes) { return folder.Write(path.filename(), bytes); }));
  return folder.Commit();
}

absl::StatusOr<v1::SimulateRequest> SimulateRequestOf(const Arguments& arguments,
                                                      const Client& client) {
  ASSIGN_OR_RETURN(client::Source source, ReadSource(arguments, client));
  v1::ModelSpec& spec = source.spec;
  for (v1::TableSpec& table : *spec.mutable_tables()) {
    if (table.name() != arguments.table_name || !arguments.seed) continue;
    if (table.has_simulation()) {
      table.mutable_simulation()->set_seed(*arguments.seed);
    } else if (!table.columns().empty()) {
      table.set_seed(*arguments.seed);
    } else {
      return BadInput("--seed: '", table.name(), "' is not simulated");
    }
  }
  v1::SimulateRequest request;
  request.set_table(arguments.table_name);
  // The other tables' files need not exist yet: this may be what writes them.
  ASSIGN_OR_RETURN(*request.mutable_spec(), client.UploadTables(spec, arguments.table_name));
  return request;
}

}  // namespace

Outcome Init(const Arguments& arguments, const Client& client) {
  namespace fs = std::filesystem;
  fs::path model = arguments.output;
  if (model.empty()) model = fs::path(arguments.table_file).stem().stem().concat(".toml");
  std::error_code error;
  if (fs::is_regular_file(model, error)) {
    return BadInput(model.string(), " exists, and is left as it is: name another with -o");
  }
  ASSIGN_OR_RETURN(const v1::TableInfo table, client.UploadFiles({arguments.table_file}));
  v1::SuggestModelRequest request;
  request.set_table_id(table.id());
  // Paths in a model file are relative to it.
  const fs::path file = arguments.table_file;
  const fs::path from_model = fs::proximate(fs::absolute(file, error).parent_path(),
                                            fs::absolute(model, error).parent_path(), error);
  request.set_path(file.is_absolute() ? file : (from_model / file.filename()).lexically_normal());
  ASSIGN_OR_RETURN(v1::ModelFile starter, client.SuggestModel(request));
  RETURN_IF_ERROR(
      WriteOneFile(model, [&](const ByteSink& write) { return write(starter.text()); }));
  if (model == "-") return kDone;
  starter.set_name(model);
  Print(arguments.json ? Json(starter)
                       : Cat("Wrote ", model.string(), ". Edit it, then run: steelyard fit ",
                             model.string(), "\n"));
  return kDone;
}

Outcome Check(const Arguments& arguments, const Client& client) {
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(arguments, client));
  return Show(arguments, model.info());
}

Outcome Simulate(const Arguments& arguments, const Client& client) {
  for (const char* other_format : {".fits", ".npy", ".npz", ".h5", ".parquet"}) {
    if (arguments.output.ends_with(other_format)) {
      return BadInput("simulate writes CSV, not ", other_format,
                      ": name the file *.csv or *.csv.gz");
    }
  }
  ASSIGN_OR_RETURN(v1::SimulateRequest request, SimulateRequestOf(arguments, client));
  if (arguments.json && arguments.output.empty()) {
    Columns columns;
    RETURN_IF_ERROR(client.Simulate(request, [&](const v1::TablePart& part) {
      columns.Add(part.column());
      return absl::OkStatus();
    }));
    Print(columns.ToJson());
    return kDone;
  }

  request.set_files(true);
  int64_t rows = -1;  // The header is a line too.
  RETURN_IF_ERROR(WriteOneFile(arguments.output, [&](const ByteSink& write) {
    return client.Simulate(request, [&](const v1::TablePart& part) {
      rows += std::ranges::count(part.file().data(), '\n');
      return write(part.file().data());
    });
  }));
  if (!arguments.output.empty()) Note(Cat("Wrote ", Count(rows), " rows to ", arguments.output));
  if (arguments.json) Print(Cat(R"({"rows":")", rows, "\"}\n"));
  return kDone;
}

}  // namespace steelyard::cli
