// Any formula gives an error, or a model whose value is never NaN.

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>

#include "core/terms/kinds.h"

namespace steelyard {
namespace {

v1::ModelSpec SpecWith(const std::string& formula) {
  v1::ModelSpec spec;
  v1::TableSpec& table = *spec.add_tables();
  table.set_name("data");
  table.set_id("data");
  for (const char* name : {"a", "b"}) {
    v1::ParameterSpec& parameter = *spec.add_parameters();
    parameter.set_name(name);
    parameter.set_prior("flat()");
  }
  v1::TermSpec& term = *spec.add_terms();
  term.set_name("term");
  term.mutable_rows()->set_data("data");
  term.mutable_rows()->set_log_density(formula);
  return spec;
}

void Try(const std::string& formula) {
  static const TableMap tables = {
      {"data",
       std::make_shared<Table>(Table{
           .columns = {
               {.name = "x", .numbers = {-1, 0, 2.5}},
               {.name = "z", .numbers = {0.01, 0.5, 2}},
               {.name = "s", .numbers = {NAN, NAN, NAN}, .codes = {0, 1, 0}, .labels = {"p", "q"}},
           }})}};
  const auto model = BuildModel(SpecWith(formula), tables, {}, {.bytes = 1 << 26});
  if (!model.ok()) return;
  for (const std::array<double, 2> point : {std::array{0.3, 1.0}, {0.0, -1e300}}) {
    std::array<double, 2> gradient = {};
    if (std::isnan((*model)->LogLikelihood(point, gradient))) std::abort();
    if (std::isnan(gradient[0]) || std::isnan(gradient[1])) std::abort();
  }
}

}  // namespace
}  // namespace steelyard

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  steelyard::Try({data, data + size});
  return 0;
}
