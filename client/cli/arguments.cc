#include "client/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cpp/version.h"

namespace steelyard::cli {
namespace {

constexpr char kOverview[] = R"(Examples:
  steelyard example toy                     Write out a model to try
  steelyard init data.csv -o model.toml     Write a starter model for a table
  steelyard check model.toml                See what the model reads, and what it cuts
  steelyard fit model.toml -o results/one   Sample, and write chains and a report
  steelyard COMMAND --help                  A command's flags, with examples

Exit codes: 0 done; 2 bad input; 3 finished, but the result failed its checks; 1 anything else.
)";

// CLI11's own conversions read 010 as 8, and wrap a negative seed around.
template <typename Number, typename Set>
CLI::Option* AddNumber(CLI::App* app, const std::string& flag, Number least,
                       const std::string& help, Set set) {
  const auto parse = [=](const std::string& text) {
    Number number = 0;
    if (!absl::SimpleAtoi(text, &number) || number < least) {
      throw CLI::ValidationError(
          flag, "needs a whole number from " + std::to_string(least) + " to " +
                    std::to_string(std::numeric_limits<Number>::max()) + ", not '" + text + "'");
    }
    set(number);
  };
  return app->add_option_function<std::string>(flag, parse, help)->type_name("N");
}

// A flag whose words are the values of a protobuf enum, in lower case.
template <typename Enum, typename Set>
void AddChoice(CLI::App* app, const std::string& flag, const std::string& help, Set set) {
  const google::protobuf::EnumDescriptor* values = google::protobuf::GetEnumDescriptor<Enum>();
  std::map<std::string, Enum> choices;
  for (int i = 0; i < values->value_count(); ++i) {
    choices[CLI::detail::to_lower(std::string(values->value(i)->name()))] =
        static_cast<Enum>(values->value(i)->number());
  }
  app->add_option_function<std::string>(
         flag, [=](const std::string& word) { set(choices.at(word)); }, help)
      ->transform(CLI::IsMember(choices, CLI::ignore_case))
      ->type_name("WORD");
}

CLI::Option* AddAssignments(CLI::App* app, const std::string& flag, std::vector<std::string>& lists,
                            const std::string& help) {
  return app->add_option(flag, lists, help)->allow_extra_args(false)->type_name("NAME=VALUE,...");
}

void AddCommonFlags(CLI::App* app, Arguments& a) {
  const std::string group = "For every command";
  app->add_option("--server", a.connect.address,
                  "HOST:PORT or unix:PATH; else $STEELYARD_SERVER; else a private server")
      ->type_name("ADDRESS")
      ->group(group);
  AddNumber(app, "--threads", 1, "Threads of a private server (default: every core)", [&a](int n) {
    a.connect.threads = n;
  })->group(group);
  app->add_flag("--json", a.json, "Print the result as JSON")->group(group);
}

CLI::App* AddCommand(CLI::App* parent, Arguments& a, const std::string& name, Command command,
                     const std::string& help, const std::vector<std::string>& examples = {}) {
  CLI::App* app = parent->add_subcommand(name, help);
  std::string footer = examples.empty() ? "" : "Examples:\n";
  for (const std::string& example : examples)
    absl::StrAppend(&footer, "  steelyard ", name, " ", example, "\n");
  app->footer(footer)->callback([&a, command] { a.command = command; });
  AddCommonFlags(app, a);
  return app;
}

CLI::Option* AddModel(CLI::App* app, Arguments& a) {
  AddAssignments(app, "--set", a.set, "Fix parameters");
  return app->add_option("MODEL", a.model, "The model file")->type_name("")->required();
}

void AddOutputFolder(CLI::App* app, Arguments& a, const std::string& files) {
  app->add_option("-o,--output", a.output, "The folder for " + files + " (default: results/MODEL)")
      ->type_name("DIR");
}

void AddSeed(CLI::App* app, Arguments& a) {
  AddNumber(app, "--seed", uint64_t{0}, "The seed of the random numbers",
            [&a](uint64_t n) { a.seed = n; });
}

void AddStart(CLI::App* app, Arguments& a) {
  AddAssignments(app, "--start", a.start, "Begin here, in place of the model's `start` values");
}

void AddSamplerFlags(CLI::App* app, Arguments& a) {
  v1::FitOptions& fit = a.fit;
  AddChoice<v1::FitOptions::Sampler>(app, "--sampler", "Default: nuts",
                                     [&](auto sampler) { fit.set_sampler(sampler); });
  AddNumber(app, "--chains", 1, "Independent chains or ensembles",
            [&](int n) { fit.set_chains(n); });
  AddNumber(app, "--warmup", 0, "Warm-up iterations", [&](int n) { fit.set_warmup(n); });
  AddNumber(app, "--draws", 1, "Draws of each chain (default: until the checks are met)",
            [&](int n) { fit.set_draws(n); });
  AddNumber(app, "--walkers", 1, "Walkers of each ensemble", [&](int n) { fit.set_walkers(n); });
  app->add_flag_callback(
      "--no-stand-in", [&] { fit.set_stand_in(false); }, "Plain NUTS, even for a costly model");
  AddSeed(app, a);
}

void AddFit(CLI::App* root, Arguments& a) {
  CLI::App* app = AddCommand(root, a, "fit", Fit, "Sample the posterior",
                             {"toy.toml -o results/toy", "toy.toml --set beta=3.1 --seed 7 --json",
                              "toy.toml --server lab:7411 --detach"});
  AddModel(app, a);
  AddOutputFolder(app, a, "summary.json, the chains and report.html");
  AddSamplerFlags(app, a);
  app->add_option_function<double>(
         "--evidence", [&a](double error) { a.fit.set_evidence(error); },
         "Work on until the error of the log-evidence is under this")
      ->type_name("ERROR");
  AddStart(app, a);
  app->add_flag("--getdist", a.getdist, "Write GetDist's files too");
  app->add_flag("--detach", a.detach, "Print the run's id, and leave it running on the server")
      ->excludes("--output", "--getdist")
      ->each([&a](const std::string&) { a.needs_shared_server = "--detach leaves a run on"; });
}

void AddEval(CLI::App* root, Arguments& a) {
  CLI::App* app = AddCommand(
      root, a, "eval", Eval, "The log-likelihood and log-prior at points",
      {"hubble.toml --at om=0.3,M=-19.3 --gradient", "hubble.toml --points points.csv --json"});
  AddModel(app, a);
  AddAssignments(app, "--at", a.at, "A value for each free parameter");
  app->add_option("--points", a.table_file, "A table with a column for each free parameter")
      ->type_name("FILE")
      ->excludes("--at");
  app->add_flag("--gradient", a.gradient, "Add the gradient of the log-likelihood");
  app->add_flag("--bank-health", a.bank_health, "Add each bank's effective size and heaviest row");
}

void AddInit(CLI::App* root, Arguments& a) {
  CLI::App* app = AddCommand(root, a, "init", Init, "Write a starter model for a table",
                             {"lightcurve.fits", "data.csv -o models/first.toml"});
  app->add_option("FILE", a.table_file, "The table")->type_name("")->required();
  app->add_option("-o,--output", a.output, "The new model file, or - (default: FILE's stem.toml)")
      ->type_name("MODEL");
}

void AddExample(CLI::App* root, Arguments& a) {
  CLI::App* app =
      AddCommand(root, a, "example", nullptr, "List the examples, or write one out with its data",
                 {"toy", "velocities -o planets"});
  app->callback([&a] { a.local_command = Example; });
  app->add_option("NAME", a.example, "The example (default: list them)")->type_name("");
  app->add_option("-o,--output", a.output, "The folder for its files (default: this one)")
      ->type_name("DIR");
}

void AddFunctions(CLI::App* root, Arguments& a) {
  AddCommand(root, a, "functions", ListFunctions, "List the formula language", {"| grep normal"});
}

void AddCheck(CLI::App* root, Arguments& a) {
  AddModel(
      AddCommand(root, a, "check", Check,
                 "Validate a model; show its parameters, rows, solver and memory", {"toy.toml"}),
      a);
}

void AddOptimizerFlags(CLI::App* app, Arguments& a) {
  AddChoice<v1::OptimizeOptions::Objective>(
      app, "--objective", "The posterior's mode (map, the default) or the likelihood's (ml)",
      [&a](auto objective) { a.optimize.set_objective(objective); });
  AddNumber(app, "--starts", 1, "Starting points to try",
            [&a](int n) { a.optimize.set_starts(n); });
  AddSeed(app, a);
  AddStart(app, a);
}

void AddOptimize(CLI::App* root, Arguments& a) {
  CLI::App* app = AddCommand(root, a, "optimize", Optimize, "The best fit, with Laplace errors",
                             {"toy.toml", "feature.toml --objective ml --json"});
  AddModel(app, a);
  AddOptimizerFlags(app, a);
  app->add_option("-o,--output", a.output, "A folder for optimum.json (default: none)")
      ->type_name("DIR");
}

void AddScan(CLI::App* root, Arguments& a) {
  CLI::App* app = AddCommand(
      root, a, "scan", Scan, "A grid of log-likelihoods, and its contours",
      {"hubble.toml om=0.1:0.5:30 M=-19.5:-19.2:30", "hubble.toml om=0.1:0.5:200 --at M=-19.35"});
  AddModel(app, a);
  app->add_option("AXES", a.scan_axes, "NAME=FIRST:LAST:POINTS for each scanned parameter")
      ->type_name("")
      ->required();
  AddAssignments(app, "--at", a.at, "A value for each parameter that is not scanned");
  AddOutputFolder(app, a, "scan.csv and scan.html");
}

void AddProfile(CLI::App* root, Arguments& a) {
  CLI::App* app =
      AddCommand(root, a, "profile", Profile, "The profile likelihood, and its exact intervals",
                 {"desi.toml w0=-1.5:0:31", "desi.toml w0=-1.2:0:25 wa=-3:1:25 --objective ml"});
  AddModel(app, a);
  app->add_option("AXES", a.scan_axes, "NAME=FIRST:LAST:POINTS for one or two parameters")
      ->type_name("")
      ->required();
  AddOptimizerFlags(app, a);
  AddOutputFolder(app, a, "profile.json, profile.csv and profile.html");
}

void AddFolderCommands(CLI::App* root, Arguments& a) {
  CLI::App* compare =
      AddCommand(root, a, "compare", Compare,
                 "Set fits side by side: shifts, evidence, chi-square, leave-one-out",
                 {"results/lcdm results/w0wa"});
  compare->add_option("DIR", a.files, "The folders of fits; each is compared with the first")
      ->type_name("")
      ->required();
  compare->add_option("-o,--output", a.output, "The folder (default: results/comparison)")
      ->type_name("DIR");

  const auto add_folders = [&a](CLI::App* app, const std::string& usual) {
    app->add_option("DIR", a.fit_folder, "The folder of a result")->type_name("")->required();
    app->add_option("-o,--output", a.output, "The new folder (default: " + usual + ")")
        ->type_name("DIR");
  };
  add_folders(
      AddCommand(root, a, "rerun", Rerun, "Repeat a result from its folder, and check its bits",
                 {"results/toy -o again"}),
      "DIR/rerun");
  add_folders(AddCommand(root, a, "unblind", Unblind,
                         "Write a blinded result again, without the offsets", {"results/desi"}),
              "DIR itself");
}

void AddPredict(CLI::App* root, Arguments& a) {
  CLI::App* app =
      AddCommand(root, a, "predict", Predict, "Predictions at a point, or over a fit's draws",
                 {"feature.toml --x grid.csv --from results/feature",
                  "hubble.toml --at om=0.3,M=-19.3 --quantity histogram",
                  "hubble.toml --from results/hubble --formula 'distmod(z, om)'"});
  AddModel(app, a);
  app->add_option("--x", a.table_file, "A table of the inputs to predict at (default: the data)")
      ->type_name("FILE");
  AddAssignments(app, "--at", a.at, "A value for each free parameter");
  app->add_option("--from", a.fit_folder, "The folder that a fit wrote")
      ->type_name("DIR")
      ->excludes("--at");
  app->add_option("--run", a.id, "A run on the server")
      ->type_name("ID")
      ->excludes("--at", "--from");
  app->add_option("--term", *a.predict.mutable_term(), "The term, if several can predict")
      ->type_name("NAME");
  AddChoice<v1::PredictOptions::Quantity>(
      app, "--quantity", "Default: latent, or a bank's histogram",
      [&a](auto quantity) { a.predict.set_quantity(quantity); });
  app->add_option("--formula", *a.predict.mutable_formula(), "Any formula or definition to predict")
      ->type_name("TEXT")
      ->excludes("--quantity");
  AddNumber(app, "--draws", 0, "Joint draws to add", [&a](int n) { a.predict.set_draws(n); });
  AddSeed(app, a);
  AddOutputFolder(app, a, "prediction.csv and prediction.html");
}

void AddSimulate(CLI::App* root, Arguments& a) {
  CLI::App* app = AddCommand(root, a, "simulate", Simulate, "Write one of a model's tables as CSV",
                             {"toy.toml observed -o survey.csv", "toy.toml bank -o bank.csv.gz"});
  AddModel(app, a);
  app->add_option("TABLE", a.table_name, "Its name under [tables]")->type_name("")->required();
  app->add_option("-o,--output", a.output, "The file, gzipped if *.gz (default: standard output)")
      ->type_name("FILE");
  AddSeed(app, a);
}

void AddCalibrate(CLI::App* root, Arguments& a) {
  CLI::App* app = AddCommand(
      root, a, "calibrate", Calibrate, "Fit many mock data sets; report bias and coverage",
      {"toy.toml --trials 200 --truth om=0.35,sigma_int=0.12", "real.toml --split-bank-by source",
       "toy.toml --trials 100 --first-trial 100 -o second", "--join first second"});
  v1::CalibrateOptions& options = a.calibrate;
  CLI::Option* model = AddModel(app, a)->required(false);
  AddNumber(app, "--trials", 1, "Mock data sets to fit", [&](int n) { options.set_trials(n); });
  AddNumber(app, "--first-trial", 0, "The first trial's number, to split the work (default: 0)",
            [&](int n) { options.set_first_trial(n); });
  AddAssignments(app, "--truth", a.truth,
                 "Simulate at these values in place of the model's truths");
  app->add_flag_callback(
      "--from-prior", [&] { options.set_from_prior(true); }, "Draw each truth from the prior");
  app->add_option("--split-bank-by", *options.mutable_split_bank_by(),
                  "Take each of this bank column's values in turn as the data")
      ->type_name("COLUMN");
  AddSamplerFlags(app, a);
  AddOutputFolder(app, a, "the trials and calibration.html");
  app->add_option("--join", a.files, "Fit nothing: summarise the trials in these folders together")
      ->type_name("DIR")
      ->excludes(model, "--trials", "--output");
}

void AddDiagnose(CLI::App* root, Arguments& a) {
  AddCommand(root, a, "diagnose", Diagnose, "Summarise chains made anywhere",
             {"results/toy/chain_*.csv"})
      ->add_option("FILE", a.files, "Stan CSV or tables: a chain each, or with a column `chain`")
      ->type_name("")
      ->required();
}

CLI::App* AddCommandWithId(CLI::App* group, Arguments& a, const std::string& name, Command command,
                           const std::string& help) {
  CLI::App* app = AddCommand(group, a, name, command, help);
  app->add_option("ID", a.id, "The id, or its first 8 or more characters")
      ->type_name("")
      ->required();
  return app;
}

CLI::App* AddCatalog(CLI::App* root, Arguments& a, const std::string& name, Command list,
                     Command show, Command remove) {
  CLI::App* group = root->add_subcommand(name, "Manage the " + name + " on a shared server");
  group->require_subcommand(1)
      ->footer("Examples:\n  steelyard " + name + " list --server lab:7411\n")
      ->callback([&a, name] { a.needs_shared_server = "`" + name + "` manages"; });
  AddCommonFlags(group, a);
  AddCommand(group, a, "list", list, "List yours");
  AddCommandWithId(group, a, "show", show, "Describe one");
  AddCommandWithId(group, a, "delete", remove, "Delete one");
  return group;
}

void AddCatalogs(CLI::App* root, Arguments& a) {
  AddCatalog(root, a, "tables", ListTables, ShowTable, DeleteTable);
  AddCatalog(root, a, "models", ListModels, ShowModel, DeleteModel);
  CLI::App* runs = AddCatalog(root, a, "runs", ListRuns, ShowRun, DeleteRun);
  AddCommandWithId(runs, a, "watch", WatchRun, "Wait for the end, and print the summary");
  AddCommandWithId(runs, a, "cancel", CancelRun, "Stop one, and keep its draws");
  AddNumber(AddCommandWithId(runs, a, "resume", ResumeRun, "Continue one that has ended"),
            "--draws", 1, "The new total for each chain", [&a](int n) { a.fit.set_draws(n); });
  CLI::App* get = AddCommandWithId(runs, a, "get", GetRun, "Write its files");
  get->add_option("-o,--output", a.output, "The folder (default: results/ID)")->type_name("DIR");
  get->add_flag("--getdist", a.getdist, "Write GetDist's files too");
}

}  // namespace

std::variant<Arguments, ExitCode> ParseArguments(int count, char** words) {
  Arguments arguments;
  CLI::App app("Steelyard fits simulation banks and Gaussian processes.", "steelyard");
  app.footer(kOverview)->require_subcommand(0, 1);
  app.set_version_flag("--version", "steelyard " + std::string(client::Version()));
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return std::string("steelyard: ") + error.what() + "\nRun with --help for more.\n";
  });
  AddCommonFlags(&app, arguments);
  for (const auto add : {AddFit, AddEval, AddCheck, AddOptimize, AddScan, AddProfile, AddPredict,
                         AddSimulate, AddCalibrate, AddDiagnose, AddFolderCommands, AddInit,
                         AddExample, AddFunctions, AddCatalogs}) {
    add(&app, arguments);
  }
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kBadInput;
  }
  if (arguments.command || arguments.local_command) return arguments;
  std::cerr << app.help();
  return kBadInput;
}

}  // namespace steelyard::cli
