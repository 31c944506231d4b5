// The C++ half of bench/calls.py.
//
//   calls_bench echo ADDRESS
//       A stock gRPC server that does nothing but answer. It ends with its standard input.
//   calls_bench time ECHO_ADDRESS SERVER_ADDRESS MODEL VALUE...
//       Prints the median seconds of each way to evaluate the model at that point, as JSON.
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/cpp/model.h"
#include "core/model/model.h"
#include "steelyard/v1/service.grpc.pb.h"
#include "tests/support/model_files.h"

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
  const client::Model remote =
      client::Model::Load(client::Client::Connect({.address = words[3]}).value(), path).value();
  const testing::ModelInputs inputs = testing::LoadModelFile(path).value();
  const auto local = Model::Build(inputs.spec, inputs.tables).value();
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
  } else if (count > 5 && words[1] == "time") {
    steelyard::Time(words);
  } else {
    std::cerr << "run this through `./run bench calls`\n";
    return 2;
  }
}
