#include "core/analysis/fit/diagnose.h"

#include <cmath>

#include "core/base/random.h"
#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

using ::testing::HasSubstr;

absl::StatusOr<v1::FitSummary> Diagnosed(const std::vector<Table>& tables) {
  std::vector<std::shared_ptr<const Table>> shared;
  shared.reserve(tables.size());
  for (const Table& table : tables) shared.push_back(std::make_shared<Table>(table));
  return Diagnose(shared);
}

std::vector<Table> TablesOf(const FitResult& fit) {
  std::vector<Table> tables(fit.chains.size());
  for (size_t chain = 0; chain < tables.size(); ++chain) {
    for (const std::string& name : fit.columns) tables[chain].columns.push_back({name});
    const std::vector<double>& rows = fit.chains[chain].rows;
    for (size_t i = 0; i < rows.size(); ++i) {
      tables[chain].columns[i % fit.columns.size()].numbers.push_back(rows[i]);
    }
  }
  return tables;
}

Column Noise(const std::string& name, size_t rows, uint64_t stream = 0) {
  Random random(5, Purpose::kTest, stream);
  Column column{name, std::vector<double>(rows)};
  for (double& value : column.numbers) value = random.Normal();
  return column;
}

Column Cycle(const std::string& name, size_t rows, size_t period) {
  Column column{name};
  for (size_t row = 0; row < rows; ++row) column.numbers.push_back(row % period);
  return column;
}

TEST(Diagnose, MatchesRsPosteriorPackage) {
  SKIP_WITHOUT_SHARED_DATA();
  const v1::FitSummary summary =
      Must(Diagnosed({Must(LoadTable(SharedPath("data/chains/blocker_chains.csv")))}));
  const Table known = Must(LoadTable(SharedPath("data/chains/blocker_reference_posterior.csv")));
  EXPECT_EQ(summary.chains(), 2);
  ASSERT_EQ(summary.parameters_size(), known.rows());
  for (size_t row = 0; row < known.rows(); ++row) {
    const v1::ParameterSummary found = Named(summary, known.columns[0].Cell(row));
    const std::map<std::string, double> figures = {{"rhat_rank", found.r_hat()},
                                                   {"ess_bulk", found.ess_bulk()},
                                                   {"ess_tail", found.ess_tail()},
                                                   {"mcse_mean", found.mcse_mean()},
                                                   {"mcse_sd", found.mcse_sd()}};
    for (const auto& [name, value] : figures) {
      EXPECT_NEAR(value, known.Find(name)->numbers[row], 1e-10 * value)
          << found.name() << " " << name;
    }
  }
  EXPECT_FALSE(summary.ok());
  EXPECT_THAT(ProblemsOf(summary), HasSubstr("sigmasq_delta"));
}

TEST(Diagnose, AgreesWithTheFitThatMadeTheChains) {
  for (const auto sampler : {v1::FitOptions::NUTS, v1::FitOptions::ENSEMBLE}) {
    v1::FitOptions options;
    options.set_sampler(sampler);
    options.set_draws(301);
    const FitResult fit = Must(Fit(*ModelOfFormula("x = 'normal(0, 1)'", "x"), options));
    const v1::FitSummary again = Must(Diagnosed(TablesOf(fit)));
    EXPECT_EQ(again.draws(), 301);
    EXPECT_EQ(again.parameters(0).DebugString(), fit.summary.parameters(0).DebugString());
  }
}

TEST(Diagnose, SplitsInterleavedChainsWhateverTheColumnsCase) {
  for (const char* name : {"chain", "Chain", ".chain"}) {
    const v1::FitSummary summary = Must(
        Diagnosed({Table{{Noise("x", 3000), Cycle(name, 3000, 3), Cycle(".draw", 3000, 3000)}}}));
    EXPECT_TRUE(summary.ok()) << ProblemsOf(summary);
    EXPECT_EQ(summary.chains(), 3);
    EXPECT_EQ(summary.parameters_size(), 1);
  }
}

TEST(Diagnose, FlagsAStuckWalker) {
  Table table{{Noise("x", 8000), Noise("lp__", 8000, 1), Cycle("walker__", 8000, 8)}};
  EXPECT_TRUE(Must(Diagnosed({table})).ok());
  for (size_t row = 2; row < 8000; row += 8) table.columns[0].numbers[row] = 0.5;
  EXPECT_THAT(ProblemsOf(Must(Diagnosed({table}))), HasSubstr("stuck, such as walker 3"));
}

TEST(Diagnose, TakesAnEnsembleInEitherOrder) {
  const Table by_draw{{Noise("x", 800), Cycle("walker__", 800, 8)}};
  std::vector<uint32_t> rows(800);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = i % 100 * 8 + i / 100;
  EXPECT_EQ(Must(Diagnosed({by_draw.Select(rows)})).DebugString(),
            Must(Diagnosed({by_draw})).DebugString());
  rows.pop_back();
  ExpectBadInput(Diagnosed({by_draw.Select(rows)}), "`walker__`");
}

TEST(Diagnose, RepeatsRowsByTheirWeight) {
  const Table weighted{{Cycle("weight", 2000, 4), Noise("x", 2000)}};
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; row < 2000; ++row) rows.insert(rows.end(), row % 4, row);
  const Table repeated{{weighted.Select(rows).columns[1]}};
  const v1::FitSummary found = Must(Diagnosed({weighted}));
  const v1::ParameterSummary expected = Must(Diagnosed({repeated})).parameters(0);
  ASSERT_EQ(found.parameters_size(), 1);
  EXPECT_NEAR(found.parameters(0).mean(), expected.mean(), 1e-14);
  EXPECT_NEAR(found.parameters(0).sd(), expected.sd(), 1e-14);
  EXPECT_EQ(found.parameters(0).q95(), expected.q95());
  EXPECT_EQ(found.parameters(0).ess_bulk(), expected.ess_bulk());
}

TEST(Diagnose, UsesImportanceWeightsOnChainsOfAnyLength) {
  // These weights move a standard normal by 0.5.
  std::vector<Table> tables;
  for (const size_t rows : {6000, 9000}) {
    Table& table =
        tables.emplace_back(Table{{Noise("weight", rows, rows), Cycle("minuslogpost", rows, 1),
                                   Noise("x", rows, rows), Cycle("minuslogprior__0", rows, 1)}});
    for (double& weight : table.columns[0].numbers) weight = std::exp(0.5 * weight);
  }
  const v1::FitSummary summary = Must(Diagnosed(tables));
  EXPECT_TRUE(summary.ok()) << ProblemsOf(summary);
  EXPECT_NEAR(summary.parameters(0).mean(), 0.5, 0.04);
  EXPECT_NEAR(summary.parameters(0).q95(), 2.145, 0.1);
  tables[0].columns[0].numbers[2] = -1;
  ExpectBadInput(Diagnosed(tables), "row 3", "negative");
}

TEST(Diagnose, TellsWeightsFromAParameterOfThatName) {
  const Table stan{{Noise("lp__", 500), Noise("weight", 500, 1)}};
  EXPECT_EQ(Must(Diagnosed({stan})).parameters(0).name(), "weight");
  ExpectBadInput(Diagnosed({Table{{Noise("weight", 500), Noise("x", 500, 1)}}}), "rename");
}

TEST(Diagnose, CallsAConstantChainUndefined) {
  const v1::FitSummary summary = Must(Diagnosed({Table{{Cycle("x", 1000, 1)}}}));
  EXPECT_TRUE(std::isnan(summary.parameters(0).ess_bulk()));
  EXPECT_THAT(ProblemsOf(summary), HasSubstr("undefined for x"));
}

TEST(Diagnose, NoticesAChainGivenTwice) {
  const Table first{{Noise("x", 1000)}};
  const v1::FitSummary summary = Must(Diagnosed({first, Table{{Noise("x", 1000, 1)}}, first}));
  EXPECT_THAT(ProblemsOf(summary), HasSubstr("Chains 1 and 3 are the same"));
}

TEST(Diagnose, RefusesChainsThatDoNotMatch) {
  ExpectBadInput(Diagnosed({}), "no chains");
  ExpectBadInput(Diagnosed({Table{{Noise("x", 0)}}}), "no draws");
  ExpectBadInput(Diagnosed({Table{{Noise("lp__", 9)}}}), "no column");
  ExpectBadInput(Diagnosed({Table{{Noise("x", 9)}}, Table{{Noise("y", 9)}}}), "table 2", "'x'");
  ExpectBadInput(Diagnosed({Table{{Noise("x", 9)}}, Table{{Noise("x", 8)}}}), "8 rows", "has 9");
}

}  // namespace
}  // namespace steelyard::testing
