#include "server/store/schema.h"

#include <array>

namespace steelyard::server {
namespace {

// Blobs are protobuf messages unless said.
constexpr const char* kFormat1 = R"sql(
  CREATE TABLE tables (
    owner TEXT, id TEXT,
    info BLOB,  -- TableInfo
    PRIMARY KEY (id, owner));
  CREATE TABLE models (
    owner TEXT, id TEXT, name TEXT,
    info BLOB,  -- ModelInfo
    spec BLOB,  -- ModelSpec
    PRIMARY KEY (id, owner));
  CREATE INDEX models_by_name ON models (owner, name);
  CREATE TABLE model_tables (
    owner TEXT, model_id TEXT, table_id TEXT,
    PRIMARY KEY (model_id, owner, table_id));
  CREATE TABLE runs (
    owner TEXT, id TEXT PRIMARY KEY, request_key TEXT, model_id TEXT,
    active INTEGER,   -- goes on after a restart
    run BLOB,         -- Run
    model_info BLOB,  -- ModelInfo
    model_spec BLOB,  -- ModelSpec
    UNIQUE (owner, request_key));
  CREATE TABLE chains (
    run_id TEXT, chain INTEGER, iterations INTEGER,
    checkpoint BLOB,  -- in the sampler's own format
    PRIMARY KEY (run_id, chain));
  CREATE TABLE draws (
    run_id TEXT, chain INTEGER, end_row INTEGER,
    doubles BLOB,  -- little-endian, row after row, up to but not including end_row
    PRIMARY KEY (run_id, chain, end_row));
)sql";

// A model may have several names, and no call reads more rows than it needs.
constexpr const char* kFormat2 = R"sql(
  CREATE TABLE model_names (owner TEXT, name TEXT, model_id TEXT, PRIMARY KEY (owner, name));
  INSERT OR IGNORE INTO model_names SELECT owner, name, id FROM models WHERE name != '';
  DROP INDEX models_by_name;
  ALTER TABLE models DROP COLUMN name;
  CREATE INDEX names_by_model ON model_names (model_id, owner);
  CREATE INDEX models_by_table ON model_tables (table_id, owner);
  CREATE INDEX active_runs ON runs (owner, model_id) WHERE active;

  ALTER TABLE tables ADD info_sum INTEGER;
  ALTER TABLE models ADD info_sum INTEGER;
  ALTER TABLE models ADD spec_sum INTEGER;
  ALTER TABLE runs ADD run_sum INTEGER;
  ALTER TABLE runs ADD model_sum INTEGER;
  ALTER TABLE chains ADD iterations_sum INTEGER;
  ALTER TABLE chains ADD checkpoint_sum INTEGER;
  ALTER TABLE draws ADD doubles_sum INTEGER;
)sql";

// Format 3 has its checksums filled in. Each covers its row's key too.
absl::Status FillChecksums(Database& database) {
  // A few rows at a time, so that a store can be upgraded on a disk that is nearly full.
  constexpr int64_t kRowsAtOnce = 32;
  for (const auto& [table, sums] : std::initializer_list<std::pair<const char*, const char*>>{
           {"tables", "info_sum = checksum(id, info)"},
           {"models", "info_sum = checksum(id, info), spec_sum = checksum(id, spec)"},
           {"runs",
            "run_sum = checksum(id, run), model_sum = checksum(id, model_info, model_spec)"},
           {"chains",
            "iterations_sum = checksum(run_id, chain, iterations), "
            "checkpoint_sum = checksum(run_id, chain, checkpoint)"},
           {"draws", "doubles_sum = checksum(run_id, chain, end_row, doubles)"}}) {
    for (int64_t done = 0;;) {
      ASSIGN_OR_RETURN(
          const int64_t last,
          database.Integer(Cat("SELECT rowid FROM ", table, " WHERE rowid > ? ORDER BY 1 LIMIT ?"),
                           {done, kRowsAtOnce}));
      if (last == 0) break;
      RETURN_IF_ERROR(database.Execute(
          Cat("UPDATE ", table, " SET ", sums, " WHERE rowid > ? AND rowid <= ?"), {done, last}));
      done = last;
    }
  }
  return absl::OkStatus();
}

struct Upgrade {
  // Comes first, and is done again if it was cut short.
  absl::Status (*prepare)(Database&) = nullptr;
  const char* script = "";
};

// Entry i takes a store from format i to format i + 1.
constexpr std::array<Upgrade, 3> kUpgrades = {
    {{.script = kFormat1}, {.script = kFormat2}, {.prepare = FillChecksums}}};

constexpr const char* kFileSettings = R"sql(
  PRAGMA auto_vacuum = INCREMENTAL;
  PRAGMA journal_mode = WAL;
)sql";

}  // namespace

absl::Status UpgradeSchema(Database& database) {
  ASSIGN_OR_RETURN(const size_t format, database.Integer("PRAGMA user_version"));
  if (format > kUpgrades.size()) {
    return absl::FailedPreconditionError(Cat("the store has format ", format,
                                             ", from a newer release; this one reads up to format ",
                                             kUpgrades.size()));
  }
  if (format < kUpgrades.size()) RETURN_IF_ERROR(database.Script(kFileSettings));
  for (size_t i = format; i < kUpgrades.size(); ++i) {
    if (kUpgrades[i].prepare != nullptr) RETURN_IF_ERROR(kUpgrades[i].prepare(database));
    RETURN_IF_ERROR(database.Transaction([&] {
      RETURN_IF_ERROR(database.Script(kUpgrades[i].script));
      return database.Execute(Cat("PRAGMA user_version = ", i + 1));
    }));
  }
  return absl::OkStatus();
}

}  // namespace steelyard::server
