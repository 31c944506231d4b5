#include "core/analysis/optimize/scan.h"

#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

struct ScanRange {
  std::string parameter;
  double min;
  double max;
  int points;
};

absl::StatusOr<v1::ScanGrid> Scanned(const std::vector<ScanRange>& ranges,
                                     const std::map<std::string, double>& at) {
  v1::ScanOptions options;
  for (const ScanRange& range : ranges) {
    v1::ScanAxis& axis = *options.add_axes();
    axis.set_parameter(range.parameter);
    axis.set_min(range.min);
    axis.set_max(range.max);
    axis.set_points(range.points);
  }
  options.mutable_at()->insert(at.begin(), at.end());
  return Scan(*ModelOfFormula("ones = 'flat()'\ntens = 'flat()'\nhundreds = 'flat()'",
                              "ones + 10 * tens + 100 * hundreds"),
              options);
}

TEST(Scan, VariesTheLastAxisFastest) {
  EXPECT_THAT(Must(Scanned({{"hundreds", 1, 2, 2}, {"ones", 1, 3, 3}}, {{"tens", 5}, {"ones", 9}}))
                  .log_likelihood(),
              ::testing::ElementsAre(151, 152, 153, 251, 252, 253));
}

TEST(Scan, RefusesBadGridsByName) {
  const std::map<std::string, double> rest = {{"tens", 0}, {"hundreds", 0}};
  ExpectBadInput(Scanned({}, rest), "needs an axis");
  ExpectBadInput(Scanned({{"onez", 0, 1, 2}}, rest), "'onez'", "did you mean 'ones'");
  ExpectBadInput(Scanned({{"ones", 0, 1, 2}}, {{"tens", 0}}), "'hundreds' is neither");
  ExpectBadInput(Scanned({{"ones", 1, 0, 2}}, rest), "'ones'", "must rise");
  ExpectBadInput(Scanned({{"ones", 0, 1, 2}, {"ones", 0, 1, 2}}, rest), "twice");
  ExpectError(Scanned({{"ones", 0, 1, 1000}, {"tens", 0, 1, 2'000'000'000}}, rest),
              absl::StatusCode::kResourceExhausted, "at most");
}

}  // namespace
}  // namespace steelyard::testing
