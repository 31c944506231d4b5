// Builds a table from the pieces of its columns, as a client streams them.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/column_builder.h"
#include "core/io/tables/read_table.h"
#include "steelyard/v1/table.pb.h"

namespace steelyard {

class TableBuilder {
 public:
  explicit TableBuilder(const TableLimits& limits = {}, Edition edition = Edition::kLatest)
      : limits_(limits), edition_(edition) {}

  // Columns take the order of their first chunks. A text that spells a number keeps that number.
  absl::Status Add(const v1::ColumnChunk& chunk);

  // Numbers are kept in the pieces in which they came, since a column that doubled as it grew would
  // need three times its size. This joins them, as Finish() would. If memory runs out, it can be
  // called again.
  void JoinPieces();

  // Checks that the columns have one length, and that a matrix is square.
  absl::StatusOr<Table> Finish(const v1::TableFormat& format) &&;

 private:
  struct Growing {
    ColumnBuilder column;
    std::vector<std::vector<double>> pieces = {};

    void Join();
  };

  TableLimits limits_;
  Edition edition_;
  size_t bytes_ = 0;
  std::deque<Growing> columns_;
  std::map<std::string, size_t> index_of_;
};

}  // namespace steelyard
