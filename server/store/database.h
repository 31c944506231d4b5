// One SQLite connection. Thread-safe: statements and transactions take turns.
//
// Its SQL has one more function, checksum(...): the CRC-32 of the bytes of its arguments.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <variant>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "server/sharing/heap.h"
#include "server/system/errors.h"

struct sqlite3;
struct sqlite3_stmt;

namespace steelyard::server {

struct Blob {
  std::string_view bytes;
};

// A row of a result. It lasts as long as the visit.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const;
  std::string_view Bytes(int column) const;

  // Reads a protobuf message. The next column says whether its checksum is right.
  template <typename Message>
  [[nodiscard]] bool Parse(int column, Message& message) const {
    const std::string_view bytes = Bytes(column);
    if (Integer(column + 1) != 0 && message.ParseFromArray(bytes.data(), std::ssize(bytes))) {
      return true;
    }
    message.Clear();
    return false;
  }

  // For a list, from an id and then the two columns of Parse(). A damaged record is listed by its
  // id alone, so that it can be deleted.
  template <typename Message>
  void ParseOrName(std::string_view kind, Message& message) const {
    if (Parse(1, message)) return;
    Damaged(kind, Bytes(0)).IgnoreError();
    message.set_id(std::string(Bytes(0)));
  }

 private:
  sqlite3_stmt* statement_;
};

class Database {
 public:
  // The values of ?1, ?2 and so on.
  using Values = std::initializer_list<std::variant<int64_t, std::string_view, Blob>>;
  using Visitor = absl::FunctionRef<absl::Status(const Row&)>;

  // ":memory:" makes one that touches no disk.
  absl::Status Open(const std::string& path, bool with_locks);

  // Of all connections, and so of a database in memory.
  static size_t BytesInMemory();

  // Several statements, without values.
  absl::Status Script(const char* sql);
  absl::Status Execute(std::string_view sql, Values values = {});
  absl::Status Query(std::string_view sql, Values values, Visitor visit);
  // The first column of the last row, or 0.
  absl::StatusOr<int64_t> Integer(std::string_view sql, Values values = {});

  // All of `work` or none of it. On disk when this returns.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> work);

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
  };

  absl::Status Check(int code) const;

  RecursiveMutex mutex_;
  std::unique_ptr<sqlite3, Closer> connection_;
};

}  // namespace steelyard::server
