// The store's format is a promise: every later release must open it. To change it, append an
// upgrade to the list in schema.cc.
#pragma once

#include "server/store/database.h"

namespace steelyard::server {

// Brings a database, empty or of any earlier format, to today's. A current one is not written to,
// so it opens on a full disk.
absl::Status UpgradeSchema(Database& database);

}  // namespace steelyard::server
