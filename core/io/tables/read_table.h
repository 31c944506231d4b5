// Reads table files that are already in memory. A file's name serves only messages and the
// column `source`: its format is told by its content. docs/tables.md lists the formats.
//
// Reading checks form alone. A cell that is empty or is text becomes NaN, which is an error only
// once a model reads it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "steelyard/v1/table.pb.h"

namespace steelyard {

struct FileBytes {
  std::string name;
  std::string_view bytes;
};

// Passing one is RESOURCE_EXHAUSTED, before the memory is taken.
struct TableLimits {
  // Holds for each file after decompression, and for the table as a whole.
  size_t bytes = size_t{8} << 30;
  size_t columns = 100'000;
};

// The rules of reading. A store holds a table as the bytes that were uploaded, so one that an
// earlier release stored must be read as it was then, or its models and runs would change.
enum class Edition : uint8_t {
  // Of release 0.1. It knows no catalogue's header but VARNAMES, and no masks, identifiers or
  // sentinels.
  kFirst = 1,
  kLatest = 2,
};

// The rows of all the files, in order. They must have the same columns, in any order. A last
// file called *.paramnames holds no rows, but GetDist's names for the columns of the others.
absl::StatusOr<Table> ReadTable(std::span<const FileBytes> files, const v1::TableFormat& format,
                                const Execution& execution = {}, const TableLimits& limits = {},
                                Edition edition = Edition::kLatest);

// All but the id, which the server gives.
v1::TableInfo DescribeTable(const Table& table);

}  // namespace steelyard
