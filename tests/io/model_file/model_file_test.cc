#include "core/io/model_file/model_file.h"

#include "core/base/numbers.h"
#include "tests/support/model_files.h"
#include "tests/support/paths.h"
#include "tests/support/status.h"

namespace steelyard::testing {
namespace {

using ::testing::ElementsAre;

constexpr const char* kEveryKey = R"toml([tables]
z = "z.csv"
many = { file = "m/*.txt", names = ["a", "b"], where = "a > 0" }
cov = { matrix = "c.npy" }
[tables.bank]
simulate = 1e6
seed = 9007199254740993
columns = [
  "x ~ normal(0, 1)",
  "y = x",
]
[parameters]
om = "uniform(0, 1)"
h = 70
b = { prior = "flat()", min = -inf, max = 2, start = 1, truth = 0.5, label = "B", by = "a" }
[define]
two = 2
M = "x"
[derived]
d = "om"
[terms.hist]
kind = "Binned"
weight = 2
data = "z"
bank = "bank"
log_density = "x"
log_proposal = 0
statistic = "barlow_beeston"
normalize = "none"
axes = [{ on = "x", min = 0, max = 1, bins = 3 },
        { on = "y", edges = [0, 0.5, inf] }]
strata = "a"
[terms.gp]
kind = "gaussian"
data = "z"
x = "t"
y = "y"
mean = 0.25
covariance = "cov"
)toml";

TEST(ModelFile, KeepsEveryKeyInTheFilesOrder) {
  const v1::ModelSpec spec = Must(ParseModelFile("m.toml", kEveryKey));
  EXPECT_THAT(spec.tables(0).files().paths(), ElementsAre("z.csv"));
  EXPECT_FALSE(spec.tables(0).files().format().add_source());
  EXPECT_TRUE(spec.tables(1).files().format().add_source());
  EXPECT_THAT(spec.tables(1).files().format().names(), ElementsAre("a", "b"));
  EXPECT_EQ(spec.tables(1).where(), "a > 0");
  EXPECT_TRUE(spec.tables(2).files().format().matrix());
  EXPECT_EQ(spec.tables(3).simulation().rows(), 1'000'000);
  EXPECT_EQ(spec.tables(3).simulation().seed(), 9007199254740993);
  EXPECT_EQ(spec.parameters(0).prior(), "uniform(0, 1)");
  EXPECT_EQ(spec.parameters(1).value(), 70);
  EXPECT_EQ(
      spec.parameters(2).ShortDebugString(),
      R"x(name: "b" prior: "flat()" min: -inf max: 2 start: 1 truth: 0.5 label: "B" by: "a")x");
  EXPECT_EQ(spec.define(0).formula(), "2");
  EXPECT_EQ(spec.derived(0).name(), "d");

  const v1::BinnedTerm& binned = spec.terms(0).binned();
  EXPECT_EQ(spec.terms(0).weight(), 2);
  EXPECT_EQ(binned.statistic(), v1::BinnedTerm::BARLOW_BEESTON);
  EXPECT_EQ(binned.normalize(), v1::BinnedTerm::NONE);
  EXPECT_EQ(binned.axes(0).bins(), 3);
  EXPECT_THAT(binned.axes(1).edges(), ElementsAre(0, 0.5, kInfinity));
  EXPECT_EQ(binned.reweighting().strata(0).on(), "a");
  EXPECT_THAT(spec.terms(1).gaussian().x(), ElementsAre("t"));
  EXPECT_EQ(spec.terms(1).gaussian().mean(), "0.25");
}

TEST(ModelFile, RecordsTheLineOfEachKey) {
  const auto lines = Must(ParseModelFile("m.toml", kEveryKey)).source().lines();
  EXPECT_EQ(lines.at("tables.z.file"), 2);
  EXPECT_EQ(lines.at("tables.bank.columns[1]"), 10);
  EXPECT_EQ(lines.at("parameters.om"), 13);
  EXPECT_EQ(lines.at("parameters.om.prior"), 13);
  EXPECT_EQ(lines.at("define.M"), 18);
  EXPECT_EQ(lines.at("terms.hist"), 21);
  EXPECT_EQ(lines.at("terms.hist.axes[1].on"), 31);
  EXPECT_EQ(lines.at("terms.gp.x[0]"), 36);
}

TEST(ModelFile, NamesTheLineKeyAndCauseOfAnError) {
  const auto parse = [](const std::string& text) { return ParseModelFile("m.toml", text); };
  ExpectBadInput(parse("\n[paramters]\n"), "m.toml:2: paramters", "did you mean 'parameters'");
  ExpectBadInput(parse("[parameters]\na = { prio = 'x' }"), "m.toml:2: parameters.a.prio",
                 "'prior'");
  ExpectBadInput(parse("[parameters]\na = { min = 0 }"), "parameters.a", "needs the key 'prior'");
  ExpectBadInput(parse("[parameters]\na = true"), "parameters.a", "true or false");
  ExpectBadInput(parse("[parameters]\na = { prior = 'x', min = '0' }"), "a.min", "a number");
  ExpectBadInput(parse("[tables.a]\nfile = 'x'\npacked = 1"), "m.toml:3", "a table with 'file'");
  ExpectBadInput(parse("[tables.a]\nsimulate = 1.5"), "tables.a.simulate", "whole number");
  ExpectBadInput(parse("[terms.a]\nkind = 'gausian'"), "m.toml:2", "did you mean 'gaussian'");
  ExpectBadInput(parse("[terms.a]\nkind = 'rows'\nbank = 'b'"), "m.toml:3", "kind 'rows'");
  ExpectBadInput(parse("[terms]\nkind = 'rows'"), "[terms.NAME]");
  ExpectBadInput(parse("[define]\na = x + 1\n"), "m.toml:2", "TOML", "a = x + 1");
  ExpectBadInput(parse("[define]\na = \u201Cx\u201D\n"), "m.toml:2", "curly quote");
  ExpectBadInput(parse("[define]\n\u03A9m = 1\n"), "m.toml:2", "TOML");
  ExpectBadInput(parse("[define]\na = 1 \u00E9\n"), "m.toml:2", "TOML");
  ExpectBadInput(parse("# nothing\n"), "empty");
}

TEST(ModelFile, RefusesDeepOrHugeFiles) {
  std::string dotted = "a";
  for (int i = 0; i < 200'000; ++i) dotted += ".a";
  constexpr auto kOverLimit = absl::StatusCode::kResourceExhausted;
  ExpectError(ParseModelFile("m", dotted + " = 1"), kOverLimit, "m:1");
  ExpectError(ParseModelFile("m", "[" + dotted + "]"), kOverLimit, "m:1");
  ExpectBadInput(ParseModelFile("m", "a = " + std::string(100'000, '[')), "m:1");
  ExpectError(ParseModelFile("m", std::string(kLargestModelFile + 1, ' ')), kOverLimit, "at most");
}

TEST(ModelFile, LoadsTheReferenceModels) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const char* name : {"feature", "pantheon_colour", "pantheon_forward", "pantheon_hubble",
                           "toy_binned", "toy_unbinned"}) {
    const ModelInputs inputs = Must(LoadModelFile(SharedPath(Cat("models/", name, ".toml"))));
    EXPECT_EQ(inputs.spec.terms_size(), 1) << name;
    EXPECT_GT(inputs.tables.at(inputs.spec.tables(0).id())->rows(), 0) << name;
  }
}

}  // namespace
}  // namespace steelyard::testing
