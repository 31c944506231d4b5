// The library's one door to gRPC. Every call gets the token, and is tried again while the server
// is restarting or busy. Thread-safe.
#pragma once

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/options.h"
#include "client/cpp/private_server.h"
#include "steelyard/v1/service.grpc.pb.h"

namespace steelyard::client {

class Connection {
 public:
  using Stub = v1::Steelyard::Stub;
  template <typename Request, typename Response>
  using UnaryMethod = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);
  template <typename Request, typename Response>
  using StreamMethod = std::unique_ptr<grpc::ClientReader<Response>> (Stub::*)(grpc::ClientContext*,
                                                                               const Request&);

  // Returns once the server has answered, with a version that suits this library.
  static absl::StatusOr<std::shared_ptr<Connection>> Open(const ConnectOptions& given);

  const std::string& address() const { return options_.address; }
  bool is_private() const { return private_server_ != nullptr; }

  // Runs `attempt` until it ends in anything but UNAVAILABLE, or patience runs out.
  absl::Status Retry(const std::function<absl::Status(Stub&, grpc::ClientContext&)>& attempt) const;

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(UnaryMethod<Request, Response> method,
                                const Request& request) const {
    Response response;
    absl::Status status = Retry([&](Stub& stub, grpc::ClientContext& context) {
      return FromGrpc((stub.*method)(&context, request, &response));
    });
    if (!status.ok()) return status;
    return response;
  }

  // Gives each message to `receive`, whose error ends the call. A stream that breaks after its
  // first message would repeat itself if tried again, so it ends in ABORTED.
  template <typename Request, typename Response, typename Receive>
  absl::Status Stream(StreamMethod<Request, Response> method, const Request& request,
                      const Receive& receive) const {
    return Retry([&](Stub& stub, grpc::ClientContext& context) {
      const auto reader = (stub.*method)(&context, request);
      absl::Status received;
      bool began = false;
      for (Response response; received.ok() && reader->Read(&response); began = true) {
        received = receive(response);
      }
      if (!received.ok()) context.TryCancel();
      const absl::Status ended = FromGrpc(reader->Finish());
      if (!received.ok()) return received;
      return began && absl::IsUnavailable(ended) ? Lost(absl::StatusCode::kAborted, ended) : ended;
    });
  }

  // Every transient failure becomes UNAVAILABLE.
  static absl::Status FromGrpc(const grpc::Status& status);

 private:
  std::string ServerName() const;
  absl::Status Lost(absl::StatusCode code, const absl::Status& cause) const;

  ConnectOptions options_;
  // Declared first, so that it outlives the channel.
  std::unique_ptr<PrivateServer> private_server_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace steelyard::client
