#include "client/cpp/client.h"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <numbers>

#include "client/cli/text.h"
#include "client/cpp/model.h"
#include "gmock/gmock.h"
#include "tests/support/paths.h"

namespace steelyard::client {
namespace {

using ::testing::HasSubstr;

class ClientTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(mkdtemp(folder_.data()));
    unsetenv("STEELYARD_SERVER");
    client_ =
        Client::Connect({.threads = 1, .server_program = testing::ProgramPath("steelyard-server")});
    ASSERT_TRUE(client_.ok()) << client_.status();
    std::ofstream(folder_ + "/data.csv") << "y\n1\n3\n";
    std::ofstream(folder_ + "/model.toml") << R"toml(
      tables.data = "data.csv"
      parameters.m = "uniform(-10, 10)"
      terms.t = { kind = "rows", data = "data", log_density = "-(y - m)^2" })toml";
    model_ = Model::Load(*client_, folder_ + "/model.toml");
    ASSERT_TRUE(model_.ok()) << model_.status();
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void LoseEverything() {
    ASSERT_TRUE(client_->DeleteModel(model_->info().id()).ok());
    ASSERT_TRUE(client_->DeleteTable(client_->ListTables()->tables(0).id()).ok());
  }

  std::string folder_ = ::testing::TempDir() + "client-XXXXXX";
  absl::StatusOr<Client> client_;
  absl::StatusOr<Model> model_;
};

TEST_F(ClientTest, EvaluatesOnePoint) {
  const double point[] = {2};
  EXPECT_EQ(model_->LogLikelihood(point).value(), -2);
  EXPECT_DOUBLE_EQ(model_->LogPosterior(point).value(), -2 - std::log(20));
  const double too_long[] = {2, 3};
  EXPECT_TRUE(absl::IsInvalidArgument(model_->LogLikelihood(too_long).status()));
}

TEST_F(ClientTest, SplitsABatchOverTheMessageLimit) {
  std::vector<double> points(600'000);
  for (size_t i = 0; i < points.size(); ++i) points[i] = i % 7;
  const auto response = model_->Evaluate(points, points.size(), {.gradient = true}).value();
  ASSERT_EQ(response.likelihood_gradient_size(), points.size());
  for (size_t i = 0; i < points.size(); i += 997) {
    ASSERT_EQ(response.likelihood_gradient(i), 8 - 4 * points[i]);
  }
}

TEST_F(ClientTest, MakesALostModelAgainUnlessItsDataChanged) {
  const double point[] = {2};
  LoseEverything();
  EXPECT_EQ(model_->LogLikelihood(point).value(), -2);
  LoseEverything();
  std::ofstream(folder_ + "/data.csv") << "y\n5\n";
  EXPECT_THAT(model_->LogLikelihood(point).status().ToString(), HasSubstr("changed"));
}

TEST_F(ClientTest, UploadsColumnsLargerThanAMessage) {
  std::vector<double> values(625'000, 1.0);
  values.back() = 7;
  const v1::TableInfo table = client_->UploadColumns({{"x", values}, {"y", values}}).value();
  EXPECT_EQ(table.rows(), values.size());
  EXPECT_EQ(table.columns(1).max(), 7);
  EXPECT_FALSE(client_->UploadColumns({{"x", values}, {"x", values}}).ok());
}

TEST_F(ClientTest, Fits) {
  const v1::FitSummary summary = model_->Fit().value().summary();
  EXPECT_TRUE(summary.ok());
  EXPECT_NEAR(summary.parameters(0).mean(), 2, 0.06);
  EXPECT_NEAR(summary.parameters(0).sd(), 0.5, 0.05);
}

TEST(TextTest, DigitsFollowTheError) {
  EXPECT_EQ(cli::RoundedLike(0.29441, 0.00553), "0.2944");
  EXPECT_EQ(cli::RoundedLike(-0.00004, 0.0017), "0.0000");
  EXPECT_EQ(cli::RoundedLike(2457000.123456, 0.00021), "2457000.12346");
  EXPECT_EQ(cli::RoundedLike(1234.5, 120), "1234");
  EXPECT_EQ(cli::RoundedLike(2.1034e-9, 3.1e-11), "2.103e-09");
  EXPECT_EQ(cli::RoundedLike(1.989e30, 2e28), "1.989e+30");
  EXPECT_EQ(cli::RoundedLike(std::numbers::pi, 0), "3.1415927");
  EXPECT_EQ(cli::RoundedLike(NAN, NAN), "-");
}

}  // namespace
}  // namespace steelyard::client
