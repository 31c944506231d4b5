#include "server/catalog/tables.h"

#include <filesystem>
#include <system_error>
#include <vector>

#include "server/system/errors.h"
#include "server/system/log.h"
#include "server/system/machine.h"

namespace steelyard::server {
namespace {

// The records of release 0.1 name no edition.
void NameEdition(v1::TableInfo& info) {
  if (info.edition() == 0) info.set_edition(static_cast<int>(Edition::kFirst));
}

std::string TableKey(const std::string& id, Edition edition) {
  return Cat(id, "/", static_cast<int>(edition));
}

// For an upload whose own id is taken by an earlier edition's reading of it.
std::string SecondId(const std::string& upload_id) {
  return Sha256().Text("steelyard table 1, edition 2").Text(upload_id).HexDigest();
}

}  // namespace

absl::Status Tables::Tidy() {
  if (!store_.durable()) return absl::OkStatus();
  const std::vector<std::filesystem::path> paths(
      std::filesystem::directory_iterator(store_.table_folder()), {});
  for (const std::filesystem::path& path : paths) {
    const std::string id = path.stem();
    ASSIGN_OR_RETURN(const bool owned, IsOwned(id));
    const bool pending = path.extension() == kPendingSuffix;
    std::error_code ignored;
    if (pending && owned) {
      std::filesystem::rename(path, store_.table_folder() / id, ignored);
    } else if (pending || id.starts_with(kUploadPrefix)) {
      std::filesystem::remove(path, ignored);
    } else if (!owned) {
      Log(Level::kWarning, "unlisted_file", {{"kept", path.string()}});
    }
  }
  return absl::OkStatus();
}

Tables::Incoming::Incoming(Tables& tables, std::string owner)
    : tables_(tables),
      owner_(std::move(owner)),
      upload_(tables.budget_.limit(), tables.limits_, Edition::kLatest),
      file_(tables.store_) {}

absl::Status Tables::Incoming::Add(const v1::UploadTableRequest& part) {
  RETURN_IF_ERROR(upload_.Add(part));
  const Exempt exempt;
  return file_.Append(part);
}

absl::StatusOr<v1::TableInfo> Tables::Incoming::Finish(const Execution& execution) {
  // It is read even if it is in memory, or the time would tell that someone else holds it.
  ASSIGN_OR_RETURN(const std::shared_ptr<const Table> table, upload_.Read(execution));
  ASSIGN_OR_RETURN(const std::string id, tables_.IdFor(owner_, upload_.Id(), *table, execution));
  v1::TableInfo info = DescribeTable(*table);
  info.set_id(id);
  info.set_edition(static_cast<int>(Edition::kLatest));
  const bool durable = tables_.store_.durable();
  if (durable) {
    const Turn::Waiting for_the_disk;
    RETURN_IF_ERROR(file_.Sync());
  }

  const std::scoped_lock lock(tables_.changing_);
  if (!durable && !tables_.Info(owner_, id).ok()) {
    RETURN_IF_ERROR(tables_.budget_.CheckPermanent(table->bytes(), "the upload"));
  }
  RETURN_IF_ERROR(file_.Keep(id, [&] {
    return tables_.store_.database().Execute(
        "INSERT INTO tables VALUES (?1, ?2, ?3, checksum(?2, ?3)) "
        "ON CONFLICT DO UPDATE SET info = ?3, info_sum = excluded.info_sum "
        "WHERE info != ?3 OR info_sum IS NOT excluded.info_sum",
        {owner_, id, Blob{info.SerializeAsString()}});
  }));
  const bool is_new = tables_.cache_.Put(TableKey(id, Edition::kLatest), table) == table;
  if (is_new && !durable) tables_.permanent_bytes_ += table->bytes();
  return info;
}

absl::StatusOr<std::string> Tables::IdFor(const std::string& owner, const std::string& upload_id,
                                          const Table& table, const Execution& execution) {
  const absl::StatusOr<v1::TableInfo> known = Info(owner, upload_id);
  if (!known.ok() || static_cast<Edition>(known->edition()) == Edition::kLatest) return upload_id;
  const auto earlier = Get(owner, upload_id, execution);
  if (absl::IsNotFound(earlier.status())) return upload_id;
  RETURN_IF_ERROR(earlier.status());
  if (!table.HasSameCells(**earlier)) return SecondId(upload_id);
  cache_.Erase(TableKey(upload_id, Edition::kFirst));
  return upload_id;
}

absl::StatusOr<v1::TableInfo> Tables::Info(const std::string& owner, const std::string& id) {
  ASSIGN_OR_RETURN(const std::string full_id, store_.Resolve("table", owner, id));
  v1::TableInfo info;
  RETURN_IF_ERROR(store_.database().Query(
      "SELECT info, info_sum = checksum(id, info) FROM tables WHERE id = ? AND owner = ?",
      {full_id, owner}, [&](const Row& row) {
        if (row.Parse(0, info)) return absl::OkStatus();
        return absl::NotFoundError(Cat(Damaged("table", full_id).message(), "; upload it again"));
      }));
  if (info.id().empty()) return NoSuch("table", id);
  NameEdition(info);
  return info;
}

absl::StatusOr<v1::TableList> Tables::List(const std::string& owner) {
  v1::TableList list;
  RETURN_IF_ERROR(store_.database().Query(
      "SELECT id, info, info_sum = checksum(id, info) FROM tables WHERE owner = ? ORDER BY rowid",
      {owner}, [&](const Row& row) {
        v1::TableInfo& info = *list.add_tables();
        row.ParseOrName("table", info);
        NameEdition(info);
        return absl::OkStatus();
      }));
  return list;
}

absl::Status Tables::Delete(const std::string& owner, const std::string& id) {
  const std::scoped_lock lock(changing_);
  ASSIGN_OR_RETURN(const std::string full_id, store_.Resolve("table", owner, id));
  Database& database = store_.database();
  RETURN_IF_ERROR(store_.EvenIfFull([&] {
    RETURN_IF_ERROR(
        database.Query("SELECT model_id FROM model_tables WHERE table_id = ? AND owner = ?",
                       {full_id, owner}, [](const Row& row) {
                         return absl::FailedPreconditionError(Cat(
                             "the table is in use by model ", row.Bytes(0), ": delete that first"));
                       }));
    return database.Execute("DELETE FROM tables WHERE id = ? AND owner = ?", {full_id, owner});
  }));
  RETURN_IF_ERROR(DropIfUnowned(full_id));
  ReturnFreedMemory();
  return absl::OkStatus();
}

absl::StatusOr<bool> Tables::IsOwned(const std::string& id) {
  return store_.database().Integer("SELECT count(*) > 0 FROM tables WHERE id = ?", {id});
}

absl::Status Tables::DropIfUnowned(const std::string& id) {
  ASSIGN_OR_RETURN(const bool owned, IsOwned(id));
  if (owned) return absl::OkStatus();
  const auto held = cache_.Find(TableKey(id, Edition::kLatest));
  if (held != nullptr && !store_.durable()) permanent_bytes_ -= held->bytes();
  for (const Edition edition : {Edition::kFirst, Edition::kLatest}) {
    cache_.Erase(TableKey(id, edition));
  }
  std::error_code ignored;
  if (store_.durable()) std::filesystem::remove(store_.table_folder() / id, ignored);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Table>> Tables::Get(const std::string& owner,
                                                         const std::string& id,
                                                         const Execution& execution) {
  ASSIGN_OR_RETURN(const v1::TableInfo info, Info(owner, id));
  const std::string& full_id = info.id();
  const auto edition = static_cast<Edition>(info.edition());
  const std::string key = TableKey(full_id, edition);
  auto table = cache_.Get(key, execution, [&] { return Load(full_id, edition, execution); });
  if (!absl::IsDataLoss(table.status())) return table;
  const std::scoped_lock lock(changing_);
  if (auto uploaded_since = cache_.Find(key)) return uploaded_since;
  // Clients skip the upload of a table that is listed, so one that is lost must leave the list.
  const std::string cause(table.status().message());
  Log(Level::kError, "table_lost", {{"table", full_id}, {"cause", cause}});
  RETURN_IF_ERROR(store_.database().Execute("DELETE FROM tables WHERE id = ?", {full_id}));
  return absl::NotFoundError(Cat("table ", full_id, ": ", cause, "; upload it again"));
}

absl::StatusOr<std::shared_ptr<const Table>> Tables::Load(const std::string& id, Edition edition,
                                                          const Execution& execution) {
  if (!store_.durable()) return NoSuch("table", id);
  Upload upload(budget_.limit(), limits_, edition);
  RETURN_IF_ERROR(ReadTableFile(store_.table_folder() / id, [&](const auto& part) {
    RETURN_IF_ERROR(execution.status());
    return upload.Add(part);
  }));
  const std::string upload_id = upload.Id();
  if (id != upload_id && id != SecondId(upload_id))
    return absl::DataLossError("its file is damaged");
  return upload.Read(execution);
}

}  // namespace steelyard::server
