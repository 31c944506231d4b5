// Any bytes give a well-formed table or an error.

#include <array>
#include <cstdint>
#include <cstdlib>

#include "core/io/tables/read_table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace steelyard;  // NOLINT(google-build-using-namespace)
  const std::array<FileBytes, 1> files = {
      {{.name = "fuzz", .bytes = {reinterpret_cast<const char*>(data), size}}}};
  std::array<v1::TableFormat, 3> formats;
  formats[1].set_matrix(true);
  formats[2].add_names("a");
  formats[2].add_names("b");
  formats[2].set_add_source(true);
  for (const v1::TableFormat& format : formats) {
    const absl::StatusOr<Table> table = ReadTable(files, format, {}, {.bytes = 1 << 20});
    if (!table.ok()) continue;
    for (const Column& column : table->columns) {
      if (column.numbers.size() != table->rows()) std::abort();
      if (table->rows() > 0) column.Cell(table->rows() - 1);
    }
    // Protobuf refuses to read a name that is not UTF-8.
    if (!v1::TableInfo().ParseFromString(DescribeTable(*table).SerializeAsString())) std::abort();
  }
  return 0;
}
