// The C++ half of bench/calls.py and bench/interfaces.py.
//
//   calls_bench echo ADDRESS
//       A stock gRPC server that does nothing but answer. It ends with its standard input.
//   calls_bench time ECHO_ADDRESS SERVER_ADDRESS MODEL VALUE...
//       Prints the median seconds of each way to evaluate the model at that point, as JSON.
//   calls_bench batches SERVER_ADDRESS MODEL
//       For each line GRADIENT FILE of its input, evaluates the doubles in the file as a batch,
//       and prints the first value or derivative.
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/cpp/model.h"
#include "core/base/text.h"
#include "core/terms/kinds.h"
#include "steelyard/v1/service.grpc.pb.h"
#include "tests/support/model_files.h"
#include "tests/support/paths.h"

namespace steelyard {
namespace {

constexpr size_t kBatchPoints = 1000;

class Echo : public v1::Steelyard::Service {
  grpc::Status Evaluate(grpc::ServerContext* /*context*/, const v1::EvaluateRequest* request,
                        v1::EvaluateResponse* response) override {
    response->add_log_likelihood(request->points(0));
    return grpc::Status::OK;
  }
};

void ServeEcho(const std::string& address) {
  // As steelyard-server does.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  Echo echo;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials()).RegisterService(&echo);
  const auto server = builder.BuildAndStart();
  std::cout << address << '\n' << std::flush;
  std::cin.get();
}

// The cases take turns, so that a change in the machine's speed touches all alike.
void PrintMedians(const std::map<std::string, std::pair<int, std::function<void()>>>& cases) {
  std::map<std::string, std::vector<double>> seconds;
  for (int turn = 0; turn < 7; ++turn) {
    for (const auto& [name, timed] : cases) {
      for (int i = 0; i < timed.first; ++i) {
        const auto start = std::chrono::steady_clock::now();
        timed.second();
        const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        seconds[name].push_back(taken.count());
      }
    }
  }
  const char* separator = "{";
  for (auto& [name, times] : seconds) {
    std::ranges::sort(times);
    std::cout << std::exchange(separator, ", ") << '"' << name << "\": " << times[times.size() / 2];
  }
  std::cout << "}\n";
}

client::Model RemoteModel(const std::string& address, const std::string& path) {
  return client::Model::Load(client::Client::Connect({.address = address}).value(), path).value();
}

void AnswerBatches(const client::Model& model) {
  bool gradient = false;
  for (std::string file; std::cin >> gradient >> file;) {
    const std::string bytes = testing::ReadFile(file);
    std::vector<double> batch(bytes.size() / sizeof(double));
    std::memcpy(batch.data(), bytes.data(), bytes.size());
    const size_t count = batch.size() / model.info().parameters_size();
    const v1::EvaluateResponse found = model.Evaluate(batch, count, {.gradient = gradient}).value();
    std::cout << FormatNumber(gradient ? found.likelihood_gradient(0) : found.log_likelihood(0))
              << '\n'
              << std::flush;
  }
}

void Time(const std::vector<std::string>& words) {
  const std::string& path = words[4];
  std::vector<double> point;
  for (size_t i = 5; i < words.size(); ++i) point.push_back(std::stod(words[i]));
  std::vector<double> batch;
  for (size_t i = 0; i < kBatchPoints; ++i) batch.insert(batch.end(), point.begin(), point.end());

  const auto echo =
      v1::Steelyard::NewStub(grpc::CreateChannel(words[2], grpc::InsecureChannelCredentials()));
  v1::EvaluateRequest request;
  request.mutable_points()->Assign(point.begin(), point.end());
  const auto call_echo = [&] {
    grpc::ClientContext context;
    v1::EvaluateResponse response;
    if (!echo->Evaluate(&context, request, &response).ok()) std::abort();
  };
  const client::Model remote = RemoteModel(words[3], path);
  const testing::ModelInputs inputs = testing::LoadModelFile(path).value();
  const auto local = BuildModel(inputs.spec, inputs.tables).value();
  const auto compute = [&] { local->LogLikelihood(point, {}); };
  const auto compute_batch = [&] {
    for (size_t i = 0; i < kBatchPoints; ++i) compute();
  };

  PrintMedians({{"echo", {300, call_echo}},
                {"computation", {300, compute}},
                {"call", {300, [&] { remote.LogLikelihood(point).value(); }}},
                {"batch_computation", {1, compute_batch}},
                {"batch", {1, [&] { remote.Evaluate(batch, kBatchPoints).value(); }}}});
}

}  // namespace
}  // namespace steelyard

// NOLINTNEXTLINE(bugprone-exception-escape): a failure should end the benchmark.
int main(int count, char** values) {
  const std::vector<std::string> words(values, values + count);
  if (count == 3 && words[1] == "echo") {
    steelyard::ServeEcho(words[2]);
  } else if (count == 4 && words[1] == "batches") {
    steelyard::AnswerBatches(steelyard::RemoteModel(words[2], words[3]));
  } else if (count > 5 && words[1] == "time") {
    steelyard::Time(words);
  } else {
    std::cerr << "run this through `./run bench calls`\n";
    return 2;
  }
}
