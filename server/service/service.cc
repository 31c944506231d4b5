#include "server/service/service.h"

#include <utility>

#include "core/astro/library.h"
#include "core/base/buffer.h"
#include "core/formula/language/distributions.h"
#include "core/io/model_file/model_file.h"
#include "core/io/model_file/starter_model.h"
#include "core/simd/instruction_set.h"
#include "core/terms/gaussian/kernel_formula.h"
#include "server/service/evaluate.h"
#include "server/system/version.h"

namespace steelyard::server {
namespace {

absl::StatusOr<v1::Empty> EmptyOr(const absl::Status& status) {
  RETURN_IF_ERROR(status);
  return v1::Empty();
}

}  // namespace

Service::Service(std::unique_ptr<Store> store, const ServiceOptions& options)
    : store_(std::move(store)),
      budget_(options.memory_bytes),
      scheduler_(options.threads, budget_),
      tables_(*store_, budget_, options.table_limits),
      models_(*store_, budget_, tables_),
      runs_(*store_, budget_, models_, scheduler_) {
  budget_.AddEvictor(Scratch::FreeOneSpare);
  // A model pins its tables, so a table that can be evicted is one that no loaded model reads.
  budget_.AddEvictor([this] { return tables_.EvictOne(); });
  budget_.AddEvictor([this] { return models_.EvictOne(); });
  if (store_->durable()) return;
  budget_.AddPermanent(Database::BytesInMemory);
  budget_.AddPermanent([this] { return tables_.permanent_bytes(); });
}

absl::Status Service::Recover() {
  RETURN_IF_ERROR(tables_.Tidy());
  return runs_.Recover();
}

Service::Reply<v1::ServerInfo> Service::GetServerInfo(const Caller&, const v1::Empty&) {
  v1::ServerInfo info;
  info.set_version(std::string(kVersion));
  info.set_oldest_client(std::string(kOldestClient));
  info.set_threads(scheduler_.cores());
  info.set_simd(std::string(SimdTargetName()));
  return info;
}

Service::Reply<v1::FunctionList> Service::ListFunctions(const Caller&, const v1::Empty&) {
  v1::FunctionList list;
  const auto add = [&](const char* kind, const std::string& usage, const std::string& help) {
    v1::FunctionInfo& info = *list.add_functions();
    info.set_kind(kind);
    info.set_usage(usage);
    info.set_help(help);
  };
  for (const Function& function : LibraryWithAstronomy().functions()) {
    if (!function.help.empty()) add("function", function.signature.text, function.help);
  }
  for (const Distribution& one : Distributions()) {
    add("distribution", Cat(one.name, "(", one.arguments, ")"),
        one.discrete ? "For data and simulated columns" : "");
  }
  for (const auto& kernel : KernelFunctions()) {
    add("kernel", std::string(kernel.signature), std::string(kernel.help));
  }
  return list;
}

Service::Reply<v1::TableInfo> Service::GetTable(const Caller& caller, const v1::Id& request) {
  return tables_.Info(caller.user.name, request.id());
}

Service::Reply<v1::TableList> Service::ListTables(const Caller& caller, const v1::Empty&) {
  return tables_.List(caller.user.name);
}

Service::Reply<v1::Empty> Service::DeleteTable(const Caller& caller, const v1::Id& request) {
  return EmptyOr(tables_.Delete(caller.user.name, request.id()));
}

Service::Reply<v1::ModelSpec> Service::ParseModel(const Caller&, const v1::ModelFile& request) {
  return ParseModelFile(request.name(), request.text());
}

Service::Reply<v1::ModelFile> Service::SuggestModel(const Caller& caller,
                                                    const v1::SuggestModelRequest& request) {
  ASSIGN_OR_RETURN(const auto table,
                   tables_.Get(caller.user.name, request.table_id(), caller.execution));
  v1::ModelFile file;
  ASSIGN_OR_RETURN(*file.mutable_text(), StarterModel(request.path(), *table));
  return file;
}

Service::Reply<v1::ModelInfo> Service::CreateModel(const Caller& caller,
                                                   const v1::ModelSpec& request) {
  return models_.Create(caller.user.name, request, caller.execution);
}

Service::Reply<v1::ModelInfo> Service::GetModel(const Caller& caller, const v1::Id& request) {
  return models_.Info(caller.user.name, request.id());
}

Service::Reply<v1::ModelList> Service::ListModels(const Caller& caller, const v1::Empty&) {
  return models_.List(caller.user.name);
}

Service::Reply<v1::Empty> Service::DeleteModel(const Caller& caller, const v1::Id& request) {
  return EmptyOr(models_.Delete(caller.user.name, request.id()));
}

Service::Reply<v1::EvaluateResponse> Service::Evaluate(const Caller& caller,
                                                       const v1::EvaluateRequest& request) {
  scheduler_.NoteEvaluation();
  ASSIGN_OR_RETURN(const auto model,
                   models_.Get(caller.user.name, request.model_id(), caller.execution));
  return EvaluateBatch(*model, request, budget_.limit(), caller.execution);
}

Service::Reply<v1::Run> Service::Shown(Reply<v1::Run> run) {
  RETURN_IF_ERROR(run.status());
  ASSIGN_OR_RETURN(const Blinding blinding, runs_.BlindingOf(run->id()));
  blinding.Hide(*run);
  return run;
}

Service::Reply<v1::Run> Service::StartRun(const Caller& caller,
                                          const v1::StartRunRequest& request) {
  Reply<v1::Run> run = runs_.Start(caller.user, request, caller.execution);
  // To run short of memory now would repeat the call, and start a second run.
  const Exempt exempt;
  return Shown(std::move(run));
}

Service::Reply<v1::Run> Service::GetRun(const Caller& caller, const v1::Id& request) {
  return Shown(runs_.Get(caller.user, request.id()));
}

Service::Reply<v1::RunList> Service::ListRuns(const Caller& caller, const v1::Empty&) {
  ASSIGN_OR_RETURN(v1::RunList list, runs_.List(caller.user));
  for (v1::Run& run : *list.mutable_runs()) {
    if (run.error().empty()) continue;
    // A damaged run has no model to read, and its error says only that.
    const absl::StatusOr<Blinding> blinding = runs_.BlindingOf(run.id());
    if (blinding.ok()) run.set_error(blinding->Masked(run.error()));
  }
  return list;
}

Service::Reply<v1::Run> Service::CancelRun(const Caller& caller, const v1::Id& request) {
  return Shown(runs_.Cancel(caller.user, request.id()));
}

Service::Reply<v1::Run> Service::ResumeRun(const Caller& caller,
                                           const v1::ResumeRunRequest& request) {
  return Shown(runs_.Resume(caller.user, request, caller.execution));
}

Service::Reply<v1::Empty> Service::DeleteRun(const Caller& caller, const v1::Id& request) {
  return EmptyOr(runs_.Delete(caller.user, request.id()));
}

}  // namespace steelyard::server
