// Bad cells are errors that name the row, but only where a formula uses them.
#include <cmath>

#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// `mark` may set what only some formats declare.
absl::StatusOr<std::shared_ptr<const Model>> RowsModel(const std::string& csv,
                                                       const std::string& log_density,
                                                       const std::string& where = "1",
                                                       void (*mark)(Column&) = nullptr) {
  ASSIGN_OR_RETURN(ModelInputs inputs,
                   LoadModelWithFiles(Cat("[tables.t]\nfile = 't.csv'\nwhere = \"", where,
                                          "\"\n[parameters]\na = 'flat()'\n[terms.t]\nkind = "
                                          "'rows'\ndata = 't'\nlog_density = \"",
                                          log_density, "\""),
                                      {{"t.csv", csv}}));
  Table table = *inputs.tables.begin()->second;
  if (mark != nullptr) std::ranges::for_each(table.columns, mark);
  inputs.tables.begin()->second = std::make_shared<const Table>(std::move(table));
  return BuildModel(inputs.spec, inputs.tables);
}

double SlopeOf(const absl::StatusOr<std::shared_ptr<const Model>>& model) {
  double slope = 0;
  Must(model)->LogLikelihood({{1}}, {&slope, 1});
  return slope;
}

TEST(Cells, ANaNThatOnlyAnUntakenBranchReadsIsNoError) {
  const std::string csv = "seen,y,limit\n1,2,\n0,,30\n1,4,\n";
  EXPECT_EQ(SlopeOf(RowsModel(csv, "if(seen, a * y, a * limit)")), 36);
  EXPECT_EQ(SlopeOf(RowsModel(csv, "if(isfinite(y) and y > a, a * y, 0)")), 6);
  EXPECT_EQ(SlopeOf(RowsModel(csv, "a * if(not isfinite(y) or y < 3, 1, y)")), 6);
  ExpectBadInput(RowsModel(csv, "if(seen, a * limit, 0)"), "t.csv:2: column 'limit' is empty");
  ExpectBadInput(RowsModel(csv, "if(seen, a * y, 0) + y"), "t.csv:3: column 'y' is empty");
  ExpectBadInput(RowsModel(csv, "if(y > 3, a, 0)"), "t.csv:3");
  // Some point may take this branch.
  ExpectBadInput(RowsModel(csv, "if(seen > a, y, 0)"), "t.csv:3");
}

TEST(Cells, ASentinelMayBeComparedButNotUsed) {
  const auto snana = [](Column& column) { column.has_sentinels = true; };
  const std::string csv = "mass\n11\n-9\n9\n-999\n";
  ExpectBadInput(RowsModel(csv, "a * mass", "1", snana), "t.csv:3: column 'mass' holds -9",
                 "no value");
  ExpectBadInput(RowsModel(csv, "a * mass", "mass != -9", snana),
                 "t.csv:5: column 'mass' holds -999");
  EXPECT_EQ(SlopeOf(RowsModel(csv, "a * mass", "mass > 0", snana)), 20);
  EXPECT_EQ(SlopeOf(RowsModel(csv, "a * (mass > 10) + a * if(mass < 0, 0, mass)", "1", snana)), 21);
  EXPECT_EQ(SlopeOf(RowsModel(csv, "a * mass")), -988);
}

TEST(Cells, CountsMustBeWithinTheSupport) {
  const std::string csv = "k,counted\n1,1\n2.5,0\n";
  ExpectBadInput(RowsModel(csv, "poisson_lpdf(k, a)"),
                 "t.csv:3: poisson_lpdf needs a whole number from 0 up, not 2.5");
  ExpectBadInput(RowsModel(csv, "poisson_lpdf(2.5, a)"), "not 2.5, for every row from t.csv:2");
  ExpectBadInput(RowsModel(csv, "bernoulli_lpdf(counted + 1, a)"), "t.csv:2", "from 0 to 1, not 2");
  EXPECT_EQ(SlopeOf(RowsModel(csv, "if(counted, poisson_lpdf(3 * k, a), 0)")), 2);
}

TEST(Cells, DatesAndIntegralsNameTheirRow) {
  ExpectBadInput(RowsModel("date\n2024-01-01\nsoon\n", "a * mjd(date)"), "t.csv:3",
                 "'soon', which is not a date");
  ExpectBadInput(RowsModel("x\n0.5\n1\n", "a * integrate(m^-x, m, 0, 1)"),
                 "t.csv:3: the integral diverges");
}

TEST(Cells, OtherEncodingsAreRefusedWhereTheyAreRead) {
  const auto garbled = [](Column& column) { column.garbled = true; };
  const std::string csv = "site,y,d\xE9lai\nParis,1,1\nN\xEEmes,2,1\n";
  ExpectBadInput(RowsModel(csv, "a * y", "site != 'Nîmes'", garbled), "t.csv:3", "not UTF-8");
  ExpectBadInput(RowsModel(csv, "a * (site == 'Paris')", "1", garbled), "t.csv:3", "not UTF-8");
  ExpectBadInput(RowsModel(csv, "a * délai", "1", garbled), "not UTF-8");
  EXPECT_EQ(SlopeOf(RowsModel(csv, "a * y", "1", garbled)), 3);
}

TEST(Cells, AStringThatNoRowHoldsGetsARemark) {
  const std::string csv = "survey,y\nSDSS,1\nPS1MD,2\n";
  EXPECT_THAT(
      Must(RowsModel(csv, "a * y * (survey == 'SDSS')", "survey != 'PS1'"))->info().remarks(),
      ElementsAre(AllOf(HasSubstr("tables.t.where: no row of table 't' has 'PS1'"),
                        HasSubstr("the nearest value is 'PS1MD'"))));
}

TEST(FailedPoints, AnUndefinedSlopeOrADivergentIntegralIsExplained) {
  const auto kinked = Must(RowsModel("x\n-2\n", "x^a"));
  double slope = 1;
  EXPECT_EQ(kinked->LogLikelihood({{2}}, {}), 4);
  EXPECT_EQ(kinked->LogLikelihood({{2}}, {&slope, 1}), -kInfinity);
  EXPECT_THAT(kinked->Explain({{2}}), HasSubstr("term 't': its slope by 'a' is undefined"));
  EXPECT_THAT(Must(RowsModel("x\n2\n", "integrate(m^-a, m, 0, x)"))->Explain({{1}}),
              AllOf(HasSubstr("t.csv:2"), HasSubstr("terms.t.log_density diverges")));
}

}  // namespace
}  // namespace steelyard::testing
