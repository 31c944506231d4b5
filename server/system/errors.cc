#include "server/system/errors.h"

#include <cerrno>
#include <exception>
#include <new>
#include <system_error>

#include "core/base/text.h"
#include "server/system/limits.h"
#include "server/system/log.h"

namespace steelyard::server {
namespace {

absl::Status Shortened(const absl::Status& status) {
  const absl::string_view message = status.message();
  if (message.size() <= kLongestError) return status;
  size_t end = kLongestError;
  // Never within a UTF-8 character.
  while (end > 0 && (message[end] & 0xC0) == 0x80) --end;
  return {status.code(), Cat(message.substr(0, end), "...")};
}

}  // namespace

absl::Status Guarded(absl::FunctionRef<absl::Status()> work) {
  try {
    return Shortened(work());
  } catch (const std::bad_alloc&) {
    return OverLimit("the server ran out of memory");
  } catch (const std::exception& error) {
    return Shortened(absl::InternalError(Cat("a fault in the server: ", error.what())));
  }
}

absl::Status NoSuch(std::string_view kind, std::string_view id) {
  return absl::NotFoundError(Cat("there is no ", kind, " ", Quoted(id)));
}

absl::Status Damaged(std::string_view kind, std::string_view id) {
  Log(Level::kError, "damaged", {{kind, std::string(id)}});
  return absl::DataLossError(Cat("the store's record of ", kind, " ", id, " is damaged"));
}

bool IsFull(int error) { return error == ENOSPC || error == EDQUOT || error == EFBIG; }

absl::Status SystemError(std::string_view action) {
  const int error = errno;
  const std::string message = Cat("cannot ", action, ": ", std::generic_category().message(error));
  return IsFull(error) ? OverLimit("the server's disk is full: ", message)
                       : absl::InternalError(message);
}

}  // namespace steelyard::server
