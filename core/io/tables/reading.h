#pragma once

#include "core/base/parallel.h"
#include "core/io/tables/read_table.h"

namespace steelyard {

// What every reader needs to know besides a file's bytes.
struct Reading {
  const v1::TableFormat& format;
  const Execution& execution;
  const TableLimits& limits;
  Edition edition;
};

}  // namespace steelyard
