// Events known through samples, several banks in one histogram, and the keys that weigh a bank.

#include <cmath>
#include <numeric>

#include "core/analysis/checks/bank_audit.h"
#include "core/analysis/predict/predict.h"
#include "core/base/random.h"
#include "tests/formula/workbench.h"
#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Files kCatalogue = {
    {"samples.csv",
     "event,run,x,prior\nb,1,0.5,2\na,1,1,1\nb,1,2,4\nc,2,-1,1\na,1,3,0.5\nb,1,0,1\n"},
    {"bank.csv", "run,x,drawn,f\n1,0,1,2\n1,1,2,1\n2,2,4,3\n2,-2,1,0\n3,1,1,1\n"}};

std::string Catalogue(const std::string& rest) {
  return R"toml(
tables = { samples = "samples.csv", bank = "bank.csv" }
parameters.a = "flat()"
[terms.t]
kind = "unbinned"
data = "samples"
event = "event"
log_sample_prior = "log(prior)"
log_density = "a * x"
)toml" + rest;
}

const std::string kSelection = "bank = 'bank'\nlog_proposal = 'log(drawn)'\n";

TEST(Events, FollowTheirDefinition) {
  const double a = 0.3;
  const auto w = [&](double x, double prior) { return std::exp(a * x) / prior; };
  const Values events = {std::log((w(1, 1) + w(3, 0.5)) / 2),
                         std::log((w(0.5, 2) + w(2, 4) + w(0, 1)) / 3), std::log(w(-1, 1))};
  const double alone = events[0] + events[1] + events[2];
  const Values runs = {w(0, 1) + w(1, 2), w(2, 4) + w(-2, 1), w(1, 1)};
  const double all = runs[0] + runs[1] + runs[2];
  const double weighted = 2 * w(0, 1) + w(1, 2) + 3 * w(2, 4) + w(1, 1);
  for (const auto& [rest, expected] :
       {std::pair(std::string(), alone),
        {kSelection, alone - 3 * std::log(all / 5)},
        {kSelection + "bank_weight = 'f'", alone - 3 * std::log(weighted / 5)},
        {kSelection + "strata = ['run']",
         alone - 2 * std::log(runs[0] / 2) - std::log(runs[1] / 2)},
        {kSelection + "normalize = 'none'", alone - all},
        {kSelection + "normalize = 'none'\nstrata = ['run']", alone - all}}) {
    SCOPED_TRACE(rest);
    const auto model = Must(TryModel(Catalogue(rest), kCatalogue));
    EXPECT_NEAR(model->LogLikelihood(Values{a}, {}), expected, 1e-12);
    ExpectRightGradient(*model, {a});
    const Values pointwise = model->term(0).Pointwise(Values{a}, {});
    EXPECT_NEAR(std::accumulate(pointwise.begin(), pointwise.end(), 0.0), expected, 1e-12);
    EXPECT_EQ(model->info().terms(0).events(), 3);
    EXPECT_TRUE(model->has_bank());
  }

  const auto model = Must(TryModel(Catalogue(kSelection), kCatalogue));
  EXPECT_NEAR(model->term(0).Pointwise(Values{a}, {}).at(1), events[1] - std::log(all / 5), 1e-12);
  const auto spread = [](const Values& weights) {
    return std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0) /
           std::pow(std::accumulate(weights.begin(), weights.end(), 0.0), 2);
  };
  const double of_samples =
      spread({w(1, 1), w(3, 0.5)}) - 0.5 + spread({w(0.5, 2), w(2, 4), w(0, 1)}) - 1.0 / 3;
  const v1::SampleHealth health = model->Health(Values{a}).at(0).samples();
  EXPECT_NEAR(health.variance_of_samples(), of_samples, 1e-12);
  EXPECT_NEAR(health.log_likelihood_variance(),
              of_samples + 9 * spread({w(0, 1), w(1, 2), w(2, 4), w(-2, 1), w(1, 1)}), 1e-12);
  EXPECT_EQ(health.scarcest_event(), "c");
}

TEST(Events, BadInputIsRefusedByName) {
  const auto with = [](const std::string& from, const std::string& to) {
    return TryModel(Replaced(Catalogue(kSelection), from, to), kCatalogue);
  };
  ExpectBadInput(with("log_sample_prior = \"log(prior)\"", ""), "needs `log_sample_prior`");
  ExpectBadInput(with("event = \"event\"", ""), "log_sample_prior: needs `event`");
  ExpectBadInput(with("log(prior)", "log(abs(x))"), "is -inf", "samples.csv:7");
  ExpectBadInput(with("bank = 'bank'", ""), "need a `bank`");
  ExpectBadInput(with("kind", "strata = ['x > 0.7']\nkind"), "event 'b' do not all lie",
                 "samples.csv:4");
  ExpectBadInput(with("kind", "bank_weight = 'x'\nkind"), "is negative", "bank.csv:5");
  ExpectBadInput(with("kind", "bank_weight = 'a'\nkind"), "may not depend on a parameter");
  EXPECT_THAT(Must(with("a * x", "if(x >= 0, a * x, -inf)"))->Explain(Values{1}),
              HasSubstr("none of the 1 samples of the event 'event' = 'c'"));
}

// Each event's samples are normal about 0, so the mean of exp(a x) over K of them has a logarithm
// whose slope at a = 0 scatters by 1 / sqrt(K).
std::string ManySamples(int events, int samples) {
  return Cat("tables.s = { simulate = ", events * samples, ", columns = ['event = floor(row / ",
             samples, ")', 'x ~ normal(0, 1)'] }\nparameters.a = 'flat()'\n",
             "terms.t = { kind = 'unbinned', data = 's', event = 'event', log_sample_prior = '0', "
             "log_density = 'a * x - a^2' }");
}

TEST(Events, TheAuditCoversTheirSamples) {
  Random random(1, Purpose::kTest);
  std::vector<Values> draws(kAuditDraws);
  for (Values& draw : draws) draw = {random.Normal() / 10};
  // The noise is sqrt(100 / K) in the slope, over a curvature of 100 and an sd of 0.1.
  double squares = 0;
  const auto ample = Must(TryModel(ManySamples(100, 400)));
  for (uint64_t seed = 0; seed < 8; ++seed)
    squares += std::pow(Must(AuditBank(*ample, draws, seed)).noise[0], 2) / 8;
  EXPECT_NEAR(std::sqrt(squares), 0.05, 0.012);

  // With 20 samples each, the logarithms add a false precision of 100 / 20.
  for (Values& draw : draws) draw[0] *= 4;
  const AuditResult scarce = Must(AuditBank(*Must(TryModel(ManySamples(100, 20))), draws, 1));
  EXPECT_FALSE(scarce.audit.ok());
  EXPECT_THAT(scarce.problem,
              ::testing::ContainsRegex("variance of .* the event '[0-9]+' has only .*table 's'"));
}

// Large events take one pass for the gradient, and small ones two.
TEST(Events, HaveTheRightGradientAtAnySize) {
  for (const auto& [events, samples] : {std::pair(300, 3), {5, 257}, {3, 1003}, {1, 20'001}}) {
    OnEveryTarget(
        [&] { ExpectRightGradient(*Must(TryModel(ManySamples(events, samples))), {0.4}); });
  }
}

const Files kTwoBanks = {{"data.csv", "x\n0\n0\n0\n1\n1\n2\n"},
                         {"signal.csv", "x,u,f\n0,1,2\n0,2,-0.5\n1,3,1\n1,0,0\n"},
                         {"other.csv", "v,x\n1,1\n2,2\n3,2\n"}};

const char* const kComponents = R"toml(
tables = { data = "data.csv", signal = "signal.csv", other = "other.csv" }
parameters = { a = "flat()", b = "flat()" }
[terms.t]
kind = "binned"
data = "data"
axes = [{ on = "x", edges = [0, 1, 2, 3] }]
statistic = "effective"
normalize = "none"
[terms.t.components.signal]
bank = "signal"
log_density = "a * u"
log_proposal = "0"
bank_weight = "f"
[terms.t.components.other]
bank = "other"
log_density = "b * v"
drawn_at = { b = 0.1 }
)toml";

// For each bin, the weights of the signal and then of the other bank.
const std::vector<Values> kWeights = {{2 * std::exp(0.2), -0.5 * std::exp(0.4)},
                                      {std::exp(0.6), std::exp(0.4)},
                                      {std::exp(0.8), std::exp(1.2)}};

TEST(Components, AddTheirSumsInEachBin) {
  const Values point = {0.2, 0.5};
  double expected = 0;
  for (size_t bin = 0; bin < 3; ++bin) {
    const auto [first, second] = std::pair(kWeights[bin][0], kWeights[bin][1]);
    const double k = 3 - bin;
    const double rate = (first + second) / (first * first + second * second);
    const double shape = (first + second) * rate + 1;
    expected += shape * std::log(rate) - (k + shape) * std::log1p(rate) + std::lgamma(k + shape) -
                std::lgamma(shape) - std::lgamma(k + 1);
  }
  OnEveryTarget([&] {
    const auto model = Must(TryModel(kComponents, kTwoBanks));
    EXPECT_NEAR(model->LogLikelihood(point, {}), expected, 1e-11);
    ExpectRightGradient(*model, point);
  });

  // Beyond the range of plain weights, the signs must survive the logarithms.
  const std::string scaled = Replaced(kComponents, "\"none\"", "\"data\"");
  const auto near = Must(TryModel(scaled, kTwoBanks));
  const auto far =
      Must(TryModel(Replaced(Replaced(scaled, "a * u", "a * u + 900"), "drawn_at = { b = 0.1 }",
                             "log_proposal = '0.1 * v - 900'"),
                    kTwoBanks));
  EXPECT_NEAR(far->LogLikelihood(point, {}), near->LogLikelihood(point, {}), 1e-10);
  ExpectRightGradient(*far, point);
}

TEST(Components, AreAuditedPredictedAndDrawnApart) {
  const auto model = Must(TryModel(kComponents, kTwoBanks));
  const std::vector<Values> point = {{0.2, 0.5}};
  const auto predict = [&](v1::PredictOptions::Quantity quantity) {
    v1::PredictOptions options;
    options.set_quantity(quantity);
    return Must(Predict(*model, options, nullptr, point));
  };
  const auto near = [](const Values& values) {
    return ::testing::Pointwise(::testing::DoubleNear(1e-12), values);
  };
  const Values of_other = {0, kWeights[1][1], kWeights[2][0] + kWeights[2][1]};
  const Table parts = predict(v1::PredictOptions::COMPONENTS);
  EXPECT_THAT(parts.Find("mean")->numbers, near({kWeights[0][0] + kWeights[0][1], kWeights[1][0], 0,
                                                 0, of_other[1], of_other[2]}));
  EXPECT_EQ(parts.Find("component")->Cell(3), "other");
  const Table rows = predict(v1::PredictOptions::WEIGHTS);
  EXPECT_THAT(rows.Find("row")->numbers, ElementsAre(0, 1, 2, 3, 0, 1, 2));
  EXPECT_THAT(rows.Find("mean")->numbers, near({kWeights[0][0], kWeights[0][1], kWeights[1][0], 0,
                                                kWeights[1][1], kWeights[2][0], kWeights[2][1]}));
  EXPECT_THAT(Must(model->term(0).Draw(point, {})).histograms.at(0).components.at(1).second,
              near(of_other));

  const std::vector<v1::BankHealth> health = model->Health(point[0]);
  ASSERT_EQ(health.size(), 2);
  EXPECT_EQ(health[1].component(), "other");
  EXPECT_EQ(health[1].heaviest_row(), "other.csv:4");
  EXPECT_NEAR(health[1].heaviest_share(), kWeights[2][1] / (of_other[1] + of_other[2]), 1e-12);
}

TEST(Components, BadInputIsRefusedByName) {
  const auto with = [](const std::string& from, const std::string& to) {
    return TryModel(Replaced(kComponents, from, to), kTwoBanks);
  };
  Files lacking = kTwoBanks;
  lacking["other.csv"] = "v,y\n1,1\n";
  ExpectBadInput(TryModel(kComponents, lacking), "terms.t.axes[0].on", "'other'");
  lacking["other.csv"] = "v,x\n1,7\n";
  lacking["data.csv"] = "x\n0\n";
  ExpectBadInput(TryModel(kComponents, lacking), "components.other.bank", "no row");
  ExpectBadInput(with("statistic", "bank = 'other'\nstatistic"), "has `components`");
  ExpectBadInput(with("b = 0.1", "bb = 0.1"), "components.other.drawn_at", "no parameter 'bb'");
  ExpectBadInput(with("b = 0.1", "a = 0.1"), "'b' needs a value in", "drawn_at");
  ExpectBadInput(with("drawn_at", "log_proposal = '0'\ndrawn_at"), "needs one of");
  ExpectBadInput(with("\"f\"", "'1 / f'"), "bank_weight: is inf", "signal.csv:5");

  const auto model = Must(TryModel(kComponents, kTwoBanks));
  EXPECT_EQ(model->LogLikelihood(Values{2, 0}, {}), -kInfinity);
  EXPECT_THAT(model->Explain(Values{2, 0}),
              HasSubstr("negative weights outweigh the rest for 'x' from 0 to 1"));
}

TEST(DrawnAt, DoesNotFollowAParameterThatIsFixedForOneFit) {
  ModelInputs inputs = Must(LoadModelWithFiles(kComponents, kTwoBanks));
  const double free = ModelOf(inputs)->LogLikelihood(Values{0.2, 0.5}, {});
  (*inputs.spec.mutable_fixed())["b"] = 0.5;
  EXPECT_NEAR(ModelOf(inputs)->LogLikelihood(Values{0.2}, {}), free, 1e-12);
}

}  // namespace
}  // namespace steelyard::testing
