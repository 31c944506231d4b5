#include "server/store/database.h"

#include <sqlite3.h>
#include <zlib.h>

#include <cerrno>
#include <span>

#include "absl/cleanup/cleanup.h"

namespace steelyard::server {
namespace {

// SQLite binds a null pointer as NULL.
const char* NeverNull(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

struct Binder {
  sqlite3_stmt* statement;
  int index;

  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, NeverNull(text), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, index, NeverNull(blob.bytes), blob.bytes.size(),
                               SQLITE_STATIC);
  }
};

// SQLite gives a number's bytes as its decimal digits.
void Checksum(sqlite3_context* context, int count, sqlite3_value** values) {
  uLong sum = 0;
  for (sqlite3_value* value : std::span(values, count)) {
    const auto* bytes = static_cast<const Bytef*>(sqlite3_value_blob(value));
    if (bytes != nullptr) sum = crc32_z(sum, bytes, sqlite3_value_bytes(value));
  }
  sqlite3_result_int64(context, static_cast<int64_t>(sum));
}

}  // namespace

int64_t Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Closer::operator()(sqlite3* connection) const { sqlite3_close(connection); }

absl::Status Database::Check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return absl::OkStatus();
  // SQLite takes a quota for a fault of the disk, and does not always keep the system's error.
  if (code == SQLITE_FULL || ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && IsFull(errno))) {
    return OverLimit("the server's disk is full");
  }
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    return absl::DataLossError(Cat("store.sqlite is damaged: ", sqlite3_errmsg(connection_.get())));
  }
  if (code == SQLITE_NOMEM) return OverLimit("the server ran out of memory");
  return absl::InternalError(Cat("the store failed: ", sqlite3_errmsg(connection_.get())));
}

absl::Status Database::Open(const std::string& path, bool with_locks) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                                   with_locks ? nullptr : "unix-none");
  connection_.reset(connection);
  RETURN_IF_ERROR(Check(code));
  return Check(sqlite3_create_function(connection, "checksum", -1, SQLITE_UTF8, nullptr, Checksum,
                                       nullptr, nullptr));
}

size_t Database::BytesInMemory() { return sqlite3_memory_used(); }

absl::Status Database::Script(const char* sql) {
  const std::scoped_lock lock(mutex_);
  errno = 0;
  return Check(sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
}

absl::Status Database::Execute(std::string_view sql, Values values) {
  return Query(sql, values, [](const Row&) { return absl::OkStatus(); });
}

absl::Status Database::Query(std::string_view sql, Values values, Visitor visit) {
  const std::scoped_lock lock(mutex_);
  errno = 0;
  sqlite3_stmt* statement = nullptr;
  RETURN_IF_ERROR(Check(sqlite3_prepare_v2(connection_.get(), sql.data(),
                                           static_cast<int>(sql.size()), &statement, nullptr)));
  const absl::Cleanup finalize = [statement] { sqlite3_finalize(statement); };
  int index = 0;
  for (const auto& value : values) {
    RETURN_IF_ERROR(Check(std::visit(Binder{statement, ++index}, value)));
  }
  int code = SQLITE_OK;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) RETURN_IF_ERROR(visit(Row(statement)));
  return Check(code);
}

absl::StatusOr<int64_t> Database::Integer(std::string_view sql, Values values) {
  int64_t result = 0;
  RETURN_IF_ERROR(Query(sql, values, [&](const Row& row) {
    result = row.Integer(0);
    return absl::OkStatus();
  }));
  return result;
}

absl::Status Database::Transaction(absl::FunctionRef<absl::Status()> work) {
  const std::scoped_lock lock(mutex_);
  RETURN_IF_ERROR(Script("BEGIN"));
  // Some failures end the transaction themselves, and so does a commit.
  const absl::Cleanup roll_back = [this] {
    if (sqlite3_get_autocommit(connection_.get()) == 0) Script("ROLLBACK").IgnoreError();
  };
  RETURN_IF_ERROR(work());
  return Script("COMMIT");
}

}  // namespace steelyard::server
