#include "core/io/chains/writers.h"

#include <bit>
#include <cmath>

#include "core/base/numbers.h"
#include "core/base/random.h"
#include "core/io/tables/table_builder.h"
#include "tests/io/tables/tables.h"
#include "tests/support/status.h"

namespace steelyard::testing {
namespace {

using ::testing::HasSubstr;

std::vector<std::string> AwkwardTexts() {
  return {"=1+1",     "'=x", "+a",        "-b",  "@c",    "\"q\"", "a,b", "a;b",   "two\nlines",
          " padded ", "#x",  "</script>", "a.b", "50%2E", "it's",  "```", "\u03A9"};
}

v1::Run RunWithColumns(const std::vector<std::string>& columns) {
  v1::Run run;
  for (const std::string& column : columns) run.add_columns(column);
  return run;
}

TEST(Writers, NumbersReadBackToTheBit) {
  Random random(2, Purpose::kTest);
  Table table = {{{.name = "x", .numbers = {kInfinity, -kInfinity, 5e-324, 0.1}}}};
  while (table.rows() < 50'000) {
    const auto number = std::bit_cast<double>(random.Bits());
    if (!std::isnan(number)) table.columns[0].numbers.push_back(number);
  }
  Files files;
  Must(WriteCsv("t.csv", table, Into(files)));
  EXPECT_EQ(Must(ReadBytes(files["t.csv"])).columns[0].numbers, table.columns[0].numbers);
}

TEST(Writers, TextStaysTextAndReadsBack) {
  for (const std::string& text : AwkwardTexts()) {
    const Table table = {{{text, {kNaN, kNaN}, {0, 1}, {text, "b"}}, {"y", {-1, 2}}}};
    Files files;
    Must(WriteCsv("t.csv", table, Into(files)));
    EXPECT_EQ(Shown(ReadBytes(files["t.csv"])), Shown(table));
    EXPECT_THAT(files["t.csv"], ::testing::Not(::testing::ContainsRegex("(^|\n)\"?[-=+@]")));
  }
}

TEST(Writers, StanCsvNeedsNoQuotesAndKeepsItsNames) {
  std::vector<std::string> columns = AwkwardTexts();
  columns.insert(columns.begin(), {"lp__", "offset[PS1]"});
  const std::vector<std::vector<double>> chains(2, std::vector(3 * columns.size(), 0.1));
  Files files;
  Must(WriteStanCsv(RunWithColumns(columns), chains, Into(files)));
  EXPECT_THAT(files["chain_2.csv"], HasSubstr("\nlp__,offset[PS1],%3D1+1,"));
  EXPECT_EQ(files["chain_2.csv"].find('"'), std::string::npos);
  const Table table = Must(ReadBytes(files["chain_2.csv"]));
  EXPECT_EQ(table.names(), columns);
  EXPECT_EQ(table.rows(), 3);
}

TEST(Writers, GetDistHasWeightsPosteriorsNamesAndRanges) {
  v1::ModelInfo model;
  v1::ParameterInfo& parameter = *model.add_parameters();
  parameter.set_name("om");
  parameter.set_label("$\\Omega_m$\n");
  parameter.set_max(kInfinity);
  model.add_derived("o_l");
  const std::vector<std::vector<double>> chains = {{-3, 0.9, 0.25, 0.75}};
  Files files;
  Must(WriteGetDist(RunWithColumns({"lp__", "accept_stat__", "om", "o_l"}), chains, model,
                    Into(files), [](std::span<const double> point) { return -2 * point[0]; }));
  EXPECT_EQ(files["getdist_1.txt"], "1 2.5 0.25 0.75\n");
  EXPECT_EQ(files["getdist.paramnames"], "om \\Omega_m \no_l* \\mathrm{o\\_l}\n");
  EXPECT_EQ(files["getdist.ranges"], "om 0 N\n");
}

TEST(Writers, SummaryHasTheSchemasNamesAndDefaults) {
  v1::FitSummary summary;
  summary.add_parameters()->set_r_hat(kNaN);
  Files files;
  Must(WriteSummary(summary, Into(files)));
  EXPECT_THAT(files["summary.json"], HasSubstr("\"ok\": false"));
  EXPECT_THAT(files["summary.json"], HasSubstr("\"r_hat\": \"NaN\""));
}

TEST(Writers, StopAtTheSinksFirstError) {
  int calls = 0;
  const FileSink full = [&](auto, auto) { return OverLimit("full at call ", ++calls); };
  const Table table = {{{"x", std::vector(500'000, 0.125)}}};
  ExpectError(WriteCsv("t.csv", table, full), absl::StatusCode::kResourceExhausted, "call 1");
}

v1::ColumnChunk Chunk(const std::string& name, const std::vector<double>& numbers,
                      const std::vector<std::string>& texts = {}) {
  v1::ColumnChunk chunk;
  chunk.set_name(name);
  chunk.set_float64(numbers.data(), numbers.size() * sizeof(double));
  for (const std::string& text : texts) chunk.add_texts(text);
  return chunk;
}

TEST(TableBuilder, JoinsChunksOfNumbersAndText) {
  TableBuilder builder;
  Must(builder.Add(Chunk("id", {7})));
  Must(builder.Add(Chunk("z", {}, {"1.5", ""})));
  Must(builder.Add(Chunk("id", {}, {"08", "x"})));
  Must(builder.Add(Chunk("z", {3})));
  const Table table = Must(std::move(builder).Finish({}));
  EXPECT_EQ(Shown(table), "id=7|08|x z=1.5|nan|3");
  EXPECT_EQ(table.columns[0].numbers[1], 8);
}

TEST(TableBuilder, RefusesWhatIsNoTable) {
  TableBuilder ragged;
  Must(ragged.Add(Chunk("a", {1, 2})));
  Must(ragged.Add(Chunk("b", {1})));
  ExpectBadInput(ragged.Add(Chunk("c", {1}, {"x"})), "'c'", "only one");
  ExpectBadInput(std::move(ragged).Finish({}), "'b' has 1", "'a' has 2");

  TableBuilder oblong;
  Must(oblong.Add(Chunk("m", {1, 2, 3})));
  ExpectBadInput(std::move(oblong).Finish(AsMatrix()), "square");

  TableBuilder small({.bytes = 15});
  ExpectError(small.Add(Chunk("a", {1, 2})), absl::StatusCode::kResourceExhausted, "15 B");
}

}  // namespace
}  // namespace steelyard::testing
