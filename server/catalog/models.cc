#include "server/catalog/models.h"

#include <filesystem>
#include <utility>

#include "core/base/text.h"
#include "core/model/blind.h"
#include "core/terms/kinds.h"
#include "server/catalog/ids.h"
#include "server/system/errors.h"
#include "server/system/machine.h"

namespace steelyard::server {
namespace {

constexpr size_t kIdLength = 64;
// Sorting a bank of this size leaves the allocator with enough to be worth returning.
constexpr int64_t kLargeModelBytes = 8 << 20;
// Each has a mapping for its machine code, and the kernel allows a process 65,530.
constexpr size_t kMostCompiledModels = 4'096;
// A model's own estimate of its size is the same on every run, so it is shown unless it is further
// than this below the measured one.
constexpr int64_t kNegligibleBytes = 1 << 20;

// Ids have one length, so no two pairs give one key.
std::string ModelKey(const std::string& owner, const std::string& id) { return id + owner; }

// A client that is told NOT_FOUND creates the model again, which mends its record.
absl::Status LostModel(const std::string& id) {
  return absl::NotFoundError(Cat(Damaged("model", id).message(), "; create it again"));
}

}  // namespace

v1::ModelInfo Models::Compiled::Describe(const std::string& id) const {
  v1::ModelInfo info = model->info();
  info.set_id(id);
  ClearBlindedTruths(info);
  if (measured_bytes > info.bytes() + kNegligibleBytes) info.set_bytes(measured_bytes);
  return info;
}

absl::StatusOr<v1::ModelInfo> Models::Create(const std::string& owner, const v1::ModelSpec& spec,
                                             const Execution& execution) {
  ASSIGN_OR_RETURN(const std::string id, ModelId(spec));
  const std::string key = ModelKey(owner, id);
  if (!store_.durable() && !store_.Resolve("model", owner, id).ok()) {
    RETURN_IF_ERROR(budget_.CheckPermanent(spec.ByteSizeLong(), "the model"));
  }
  ASSIGN_OR_RETURN(const auto compiled,
                   cache_.Get(key, execution, [&] { return Compile(owner, spec, execution); }));
  v1::ModelInfo info = compiled->Describe(id);
  absl::Status recorded = store_.database().Transaction([&] { return Record(owner, spec, info); });
  if (recorded.ok()) return info;
  cache_.Erase(key);
  return recorded;
}

absl::Status Models::Record(const std::string& owner, const v1::ModelSpec& spec,
                            const v1::ModelInfo& info) {
  Database& database = store_.database();
  for (const v1::TableSpec& table : spec.tables()) {
    if (!table.has_id()) continue;
    // It may have been deleted since the model was compiled.
    RETURN_IF_ERROR(store_.Resolve("table", owner, table.id()).status());
    RETURN_IF_ERROR(database.Execute("INSERT OR IGNORE INTO model_tables VALUES (?, ?, ?)",
                                     {owner, info.id(), table.id()}));
  }
  // Neither touches a row that is right already, so creating a model again writes nothing.
  RETURN_IF_ERROR(database.Execute(
      "INSERT INTO models VALUES (?1, ?2, ?3, ?4, checksum(?2, ?3), checksum(?2, ?4)) "
      "ON CONFLICT DO UPDATE SET info = ?3, spec = ?4, "
      "info_sum = excluded.info_sum, spec_sum = excluded.spec_sum "
      "WHERE info_sum IS NOT checksum(id, info) OR spec_sum IS NOT checksum(id, spec)",
      {owner, info.id(), Blob{info.SerializeAsString()}, Blob{spec.SerializeAsString()}}));
  const std::string name = std::filesystem::path(spec.source().file()).stem();
  if (name.empty()) return absl::OkStatus();
  return database.Execute(
      "INSERT INTO model_names VALUES (?1, ?2, ?3) "
      "ON CONFLICT DO UPDATE SET model_id = ?3 WHERE model_id != ?3",
      {owner, name, info.id()});
}

absl::StatusOr<std::string> Models::Resolve(const std::string& owner,
                                            const std::string& reference) {
  absl::StatusOr<std::string> id = store_.Resolve("model", owner, reference);
  if (!absl::IsNotFound(id.status()) || reference.empty()) return id;
  RETURN_IF_ERROR(
      store_.database().Query("SELECT model_id FROM model_names WHERE owner = ? AND name = ?",
                              {owner, reference}, [&](const Row& row) {
                                id = std::string(row.Bytes(0));
                                return absl::OkStatus();
                              }));
  return id;
}

std::shared_ptr<const Models::Compiled> Models::InMemory(const std::string& owner,
                                                         const std::string& reference) {
  // With any other length, the key could be another user's.
  return reference.size() == kIdLength ? cache_.Find(ModelKey(owner, reference)) : nullptr;
}

absl::StatusOr<v1::ModelInfo> Models::Info(const std::string& owner, const std::string& reference) {
  // UM-Bridge asks in every call.
  if (const auto compiled = InMemory(owner, reference)) return compiled->Describe(reference);
  ASSIGN_OR_RETURN(const std::string id, Resolve(owner, reference));
  v1::ModelInfo info;
  RETURN_IF_ERROR(store_.database().Query(
      "SELECT info, info_sum = checksum(id, info) FROM models WHERE id = ? AND owner = ?",
      {id, owner},
      [&](const Row& row) { return row.Parse(0, info) ? absl::OkStatus() : LostModel(id); }));
  if (info.id().empty()) return NoSuch("model", reference);
  return info;
}

absl::StatusOr<v1::ModelList> Models::List(const std::string& owner) {
  v1::ModelList list;
  RETURN_IF_ERROR(store_.database().Query(
      "SELECT id, info, info_sum = checksum(id, info) FROM models WHERE owner = ? ORDER BY rowid",
      {owner}, [&](const Row& row) {
        row.ParseOrName("model", *list.add_models());
        return absl::OkStatus();
      }));
  RETURN_IF_ERROR(store_.database().Query(
      "SELECT name, model_id FROM model_names WHERE owner = ?", {owner}, [&](const Row& row) {
        (*list.mutable_ids_by_name())[std::string(row.Bytes(0))] = row.Bytes(1);
        return absl::OkStatus();
      }));
  return list;
}

absl::Status Models::Delete(const std::string& owner, const std::string& reference) {
  ASSIGN_OR_RETURN(const std::string id, Resolve(owner, reference));
  Database& database = store_.database();
  RETURN_IF_ERROR(store_.EvenIfFull([&] {
    RETURN_IF_ERROR(
        database.Query("SELECT id FROM runs WHERE owner = ? AND model_id = ? AND active",
                       {owner, id}, [](const Row& row) {
                         return absl::FailedPreconditionError(Cat(
                             "the model is in use by run ", row.Bytes(0), ": cancel that first"));
                       }));
    for (const char* table : {"model_tables", "model_names"}) {
      RETURN_IF_ERROR(database.Execute(
          Cat("DELETE FROM ", table, " WHERE model_id = ? AND owner = ?"), {id, owner}));
    }
    return database.Execute("DELETE FROM models WHERE id = ? AND owner = ?", {id, owner});
  }));
  cache_.Erase(ModelKey(owner, id));
  ReturnFreedMemory();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Model>> Models::Get(const std::string& owner,
                                                         const std::string& reference,
                                                         const Execution& execution) {
  std::shared_ptr<const Compiled> compiled = InMemory(owner, reference);
  if (compiled == nullptr) {
    ASSIGN_OR_RETURN(const std::string id, Resolve(owner, reference));
    ASSIGN_OR_RETURN(compiled, Load(owner, id, execution));
    // One that was deleted while it was compiled must not stay in memory.
    if (absl::IsNotFound(store_.Resolve("model", owner, id).status())) {
      cache_.Erase(ModelKey(owner, id));
    }
  }
  return std::shared_ptr<const Model>(compiled, compiled->model.get());
}

absl::StatusOr<std::shared_ptr<const Models::Compiled>> Models::Load(const std::string& owner,
                                                                     const std::string& id,
                                                                     const Execution& execution) {
  return cache_.Get(
      ModelKey(owner, id), execution, [&]() -> absl::StatusOr<std::shared_ptr<const Compiled>> {
        v1::ModelSpec spec;
        absl::Status found = NoSuch("model", id);
        RETURN_IF_ERROR(store_.database().Query(
            "SELECT spec, spec_sum = checksum(id, spec) FROM models WHERE id = ? AND owner = ?",
            {id, owner}, [&](const Row& row) {
              return found = row.Parse(0, spec) ? absl::OkStatus() : LostModel(id);
            }));
        RETURN_IF_ERROR(found);
        return Compile(owner, spec, execution);
      });
}

absl::StatusOr<TableMap> Models::TablesOf(const std::string& owner, const v1::ModelSpec& spec,
                                          const Execution& execution) {
  TableMap tables;
  for (const v1::TableSpec& table : spec.tables()) {
    if (!table.has_id()) continue;
    // A prefix could come to mean another table.
    if (table.id().size() != kIdLength) {
      return BadInput("table ", Quoted(table.name()), " needs a whole id, of ", kIdLength,
                      " characters");
    }
    ASSIGN_OR_RETURN(tables[table.id()], tables_.Get(owner, table.id(), execution));
  }
  return tables;
}

absl::StatusOr<std::shared_ptr<const Models::Compiled>> Models::Compile(
    const std::string& owner, const v1::ModelSpec& spec, const Execution& execution) {
  ASSIGN_OR_RETURN(const TableMap tables, TablesOf(owner, spec, execution));
  if (cache_.size() >= kMostCompiledModels) cache_.EvictOne();
  const int64_t before = Meter::HeldByCurrentWork();
  ASSIGN_OR_RETURN(auto model, BuildModel(spec, tables, execution, {.bytes = budget_.limit()}));
  RETURN_IF_ERROR(execution.status());
  const int64_t bytes = Meter::HeldByCurrentWork() - before;
  if (bytes > kLargeModelBytes) ReturnFreedMemory();
  return std::make_shared<const Compiled>(Compiled{std::move(model), bytes});
}

absl::StatusOr<std::shared_ptr<const Model>> Models::Build(const std::string& owner,
                                                           const v1::ModelSpec& spec,
                                                           const Execution& execution) {
  ASSIGN_OR_RETURN(const auto compiled, Compile(owner, spec, execution));
  return compiled->model;
}

}  // namespace steelyard::server
