#include "server/store/run_store.h"

#include <algorithm>
#include <cstring>

#include "core/analysis/fit/checkpoint.h"
#include "core/analysis/fit/fit.h"
#include "core/analysis/fit/unsaved.h"
#include "core/base/buffer.h"
#include "core/ids/sha256.h"
#include "server/system/errors.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

absl::Status DamagedUnless(bool intact, const std::string& run_id, std::string_view part = "") {
  if (intact) return absl::OkStatus();
  return absl::DataLossError(Cat(Damaged("run", run_id).message(), part));
}

}  // namespace

int64_t RowsAfter(const v1::Run& run, int64_t iterations) {
  return std::max<int64_t>(0, iterations - run.options().warmup()) * RowsPerDraw(run.options());
}

// Within a transaction, this keeps the model from being deleted under a run.
absl::Status RunStore::CheckModelExists(const v1::Run& run) {
  return store_.Resolve("model", run.owner(), run.model_id()).status();
}

absl::Status RunStore::Add(const v1::Run& run, const std::string& request_key,
                           const RunModel& model) {
  RETURN_IF_ERROR(MakeRoom(model.info.ByteSizeLong() + model.spec.ByteSizeLong()));
  return store_.database().Transaction([&] {
    RETURN_IF_ERROR(CheckModelExists(run));
    return store_.database().Execute(
        "INSERT INTO runs VALUES (?1, ?2, nullif(?3, ''), ?4, 1, ?5, ?6, ?7, "
        "checksum(?2, ?5), checksum(?2, ?6, ?7))",
        {run.owner(), run.id(), request_key, run.model_id(), Blob{run.SerializeAsString()},
         Blob{model.info.SerializeAsString()}, Blob{model.spec.SerializeAsString()}});
  });
}

absl::Status RunStore::Update(const v1::Run& run, std::span<const std::string> checkpoints) {
  const auto write = [&] {
    if (IsActive(run)) RETURN_IF_ERROR(CheckModelExists(run));
    for (size_t chain = 0; chain < checkpoints.size(); ++chain) {
      if (checkpoints[chain].empty()) continue;
      RETURN_IF_ERROR(WriteCheckpoint(run, chain, run.chains(chain).done(), checkpoints[chain]));
    }
    return store_.database().Execute(
        "UPDATE runs SET active = ?1, run = ?2, run_sum = checksum(id, ?2) WHERE id = ?3",
        {int64_t{IsActive(run)}, Blob{run.SerializeAsString()}, run.id()});
  };
  return IsActive(run) ? store_.database().Transaction(write) : store_.EvenIfFull(write);
}

absl::Status RunStore::Deactivate(const std::string& id) {
  return store_.database().Execute("UPDATE runs SET active = 0 WHERE id = ?", {id});
}

absl::Status RunStore::Delete(const std::string& id) {
  Database& database = store_.database();
  RETURN_IF_ERROR(store_.EvenIfFull([&] {
    RETURN_IF_ERROR(database.Execute("DELETE FROM draws WHERE run_id = ?", {id}));
    RETURN_IF_ERROR(database.Execute("DELETE FROM chains WHERE run_id = ?", {id}));
    return database.Execute("DELETE FROM runs WHERE id = ?", {id});
  }));
  store_.Shrink();
  return absl::OkStatus();
}

absl::StatusOr<v1::Run> RunStore::Read(const std::string& id) {
  v1::Run run;
  Database& database = store_.database();
  RETURN_IF_ERROR(database.Transaction([&] {
    RETURN_IF_ERROR(
        database.Query("SELECT run, run_sum = checksum(id, run) FROM runs WHERE id = ?", {id},
                       [&](const Row& row) { return DamagedUnless(row.Parse(0, run), id); }));
    return database.Query(
        "SELECT chain, iterations, iterations_sum = checksum(run_id, chain, iterations) "
        "FROM chains WHERE run_id = ?",
        {id}, [&](const Row& row) {
          const int64_t chain = row.Integer(0);
          RETURN_IF_ERROR(DamagedUnless(row.Integer(2) != 0 && chain < run.chains_size(), id));
          run.mutable_chains(chain)->set_done(row.Integer(1));
          return absl::OkStatus();
        });
  }));
  if (run.id().empty()) return NoSuch("run", id);
  for (v1::ChainProgress& chain : *run.mutable_chains()) {
    chain.set_warming_up(chain.done() < run.options().warmup());
  }
  return run;
}

absl::StatusOr<RunModel> RunStore::ReadModel(const std::string& id) {
  RunModel model;
  RETURN_IF_ERROR(store_.database().Query(
      "SELECT model_info, model_sum = checksum(id, model_info, model_spec), model_spec, 1 "
      "FROM runs WHERE id = ?",
      {id}, [&](const Row& row) {
        const bool intact = row.Parse(0, model.info) && row.Parse(2, model.spec);
        return DamagedUnless(intact, id, ", in its model");
      }));
  if (model.info.id().empty()) return NoSuch("run", id);
  return model;
}

absl::StatusOr<std::vector<std::string>> RunStore::Select(std::string_view condition,
                                                          Database::Values values) {
  std::vector<std::string> ids;
  RETURN_IF_ERROR(store_.database().Query(
      Cat("SELECT id FROM runs WHERE ", condition, " ORDER BY rowid"), values, [&](const Row& row) {
        ids.emplace_back(row.Bytes(0));
        return absl::OkStatus();
      }));
  return ids;
}

absl::StatusOr<std::vector<std::string>> RunStore::Owned(const std::string& owner) {
  return Select("? IN ('', owner)", {owner});
}

absl::StatusOr<std::vector<std::string>> RunStore::Active(const std::string& owner) {
  return owner.empty() ? Select("active", {}) : Select("active AND owner = ?", {owner});
}

absl::StatusOr<std::vector<std::string>> RunStore::WithKey(const std::string& owner,
                                                           const std::string& request_key) {
  return Select("owner = ? AND request_key = ?", {owner, request_key});
}

absl::Status RunStore::MakeRoom(size_t bytes) {
  // On disk they are written twice: to the log, and then to the database.
  return store_.durable() ? store_.CheckRoom(2 * bytes) : budget_.CheckPermanent(bytes, "the run");
}

absl::Status RunStore::SaveChain(const v1::Run& run, int chain, int64_t iterations,
                                 std::string_view checkpoint, std::span<const double> rows) {
  RETURN_IF_ERROR(MakeRoom(rows.size_bytes()));
  const size_t width = run.columns_size();
  const size_t block_values = std::max<size_t>(1, kChunkValues / width) * width;
  Database& database = store_.database();
  return database.Transaction([&] {
    while (!rows.empty()) {
      const std::span<const double> block = rows.first(std::min(rows.size(), block_values));
      rows = rows.subspan(block.size());
      const int64_t end_row = RowsAfter(run, iterations) - rows.size() / width;
      RETURN_IF_ERROR(
          database.Execute("INSERT INTO draws VALUES (?1, ?2, ?3, ?4, checksum(?1, ?2, ?3, ?4))",
                           {run.id(), int64_t{chain}, end_row, Blob{BytesOf(block)}}));
    }
    return WriteCheckpoint(run, chain, iterations, checkpoint);
  });
}

absl::Status RunStore::WriteCheckpoint(const v1::Run& run, int chain, int64_t iterations,
                                       std::string_view checkpoint) {
  return store_.database().Execute(
      "REPLACE INTO chains VALUES (?1, ?2, ?3, ?4, checksum(?1, ?2, ?3), checksum(?1, ?2, ?4))",
      {run.id(), int64_t{chain}, iterations, Blob{checkpoint}});
}

absl::StatusOr<std::string> RunStore::ReadCheckpoint(const std::string& id, int chain) {
  std::string checkpoint;
  RETURN_IF_ERROR(store_.database().Query(
      "SELECT checkpoint, checkpoint_sum = checksum(run_id, chain, checkpoint) "
      "FROM chains WHERE run_id = ? AND chain = ?",
      {id, int64_t{chain}}, [&](const Row& row) {
        checkpoint = row.Bytes(0);
        return DamagedUnless(row.Integer(1) != 0, id,
                             Cat(", in the checkpoint of chain ", chain + 1));
      }));
  return checkpoint;
}

absl::Status RunStore::ReadSomeRows(const v1::Run& run, int chain, int64_t first_row,
                                    std::vector<double>& rows) {
  const size_t old_size = rows.size();
  RETURN_IF_ERROR(store_.database().Query(
      "SELECT end_row, doubles, doubles_sum = checksum(run_id, chain, end_row, doubles) "
      "FROM draws WHERE run_id = ? AND chain = ? AND end_row > ? ORDER BY end_row LIMIT 1",
      {run.id(), int64_t{chain}, first_row}, [&](const Row& row) {
        const size_t values = (row.Integer(0) - first_row) * run.columns_size();
        const size_t bytes = values * sizeof(double);
        const std::string_view block = row.Bytes(1);
        if (row.Integer(2) == 0 || bytes > block.size()) return absl::OkStatus();
        rows.resize(old_size + values);
        std::memcpy(&rows[old_size], &block[block.size() - bytes], bytes);
        return absl::OkStatus();
      }));
  if (rows.size() > old_size) return absl::OkStatus();
  RETURN_IF_ERROR(store_.Resolve("run", "", run.id()).status());
  return DamagedUnless(false, run.id(), Cat(", in chain ", chain + 1, " from row ", first_row + 1));
}

absl::StatusOr<int64_t> RunStore::CountDiscarded(const v1::Run& run) {
  if (run.has_summary()) return run.summary().discarded_draws();
  int64_t most = 0;
  for (int i = 0; i < run.chains_size(); ++i) {
    ASSIGN_OR_RETURN(const std::string checkpoint, ReadCheckpoint(run.id(), i));
    ASSIGN_OR_RETURN(const int64_t draws, DiscardedDraws(run.options(), checkpoint));
    most = std::max(most, draws);
  }
  return most;
}

absl::StatusOr<RunStore::ChainRows> RunStore::ReadKeptRows(const v1::Run& run) {
  ASSIGN_OR_RETURN(const int64_t discarded, CountDiscarded(run));
  return ReadRowsFrom(run, discarded * RowsPerDraw(run.options()));
}

absl::StatusOr<RunStore::ChainRows> RunStore::ReadWholeRows(const v1::Run& run,
                                                            const v1::ModelInfo& model) {
  const size_t walkers = RowsPerDraw(run.options());
  ASSIGN_OR_RETURN(const int64_t discarded, CountDiscarded(run));
  ASSIGN_OR_RETURN(ChainRows chains, ReadRowsFrom(run, discarded * walkers));
  for (int i = 0; i < run.chains_size() && CountUnsaved(model) > 0; ++i) {
    ASSIGN_OR_RETURN(const std::string bytes, ReadCheckpoint(run.id(), i));
    ASSIGN_OR_RETURN(const v1::ChainCheckpoint checkpoint, ParseCheckpoint(bytes));
    ASSIGN_OR_RETURN(const auto record, UnsavedRecord::Read(checkpoint, model, walkers));
    chains[i] = record.Join(chains[i], run.columns_size(), discarded);
  }
  return chains;
}

absl::StatusOr<RunStore::ChainRows> RunStore::ReadRowsFrom(const v1::Run& run, int64_t first_row) {
  const size_t width = run.columns_size();
  ChainRows chains(run.chains_size());
  for (int i = 0; i < run.chains_size(); ++i) {
    const size_t values =
        std::max<int64_t>(0, RowsAfter(run, run.chains(i).done()) - first_row) * width;
    ReserveLarge(chains[i], values);
    while (chains[i].size() < values) {
      RETURN_IF_ERROR(ReadSomeRows(run, i, first_row + chains[i].size() / width, chains[i]));
    }
  }
  return chains;
}

}  // namespace steelyard::server
