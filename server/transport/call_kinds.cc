#include "server/transport/call_kinds.h"

#include <atomic>

namespace steelyard::server {

void WatchCall::Begin() {
  job().Post([this, self = shared_from_this()] { Step(); });
}

void WatchCall::Step() {
  const absl::Status status = cancelled() ? CallerGone() : Guarded([&] { return SendOrWait(); });
  if (!status.ok()) End(status);
}

absl::Status WatchCall::SendOrWait() {
  if (watch_ == nullptr) {
    ASSIGN_OR_RETURN(watch_, service().runs().Watch(user(), request));
  }
  v1::WatchRunResponse response;
  ASSIGN_OR_RETURN(const RunWatch::Outcome outcome, watch_->Next(response));
  if (outcome == RunWatch::kMessage) {
    writer.Write(response, StreamTag([this](bool ok) { ok ? Begin() : End(CallerGone()); }));
  } else if (outcome == RunWatch::kEnd) {
    End(absl::OkStatus());
  } else {
    // Whichever comes first takes the call from here, so that the other does not keep it alive.
    const auto parked = std::make_shared<std::atomic<std::shared_ptr<Call>*>>(
        new std::shared_ptr<Call>(shared_from_this()));
    const auto wake = [this, parked] {
      if (const std::unique_ptr<std::shared_ptr<Call>> self{parked->exchange(nullptr)}) Begin();
    };
    OnCancel(wake);
    watch_->OnChange(wake);
  }
  return absl::OkStatus();
}

void UploadCall::Begin() {
  set_subject("the upload");
  table_ = std::make_unique<Tables::Incoming>(service().tables(), user().name);
  ReadPart();
}

void UploadCall::ReadPart() {
  reader_.Read(&arriving_, StreamTag([this](bool more) {
    more_ = more;
    Advance();
  }));
}

void UploadCall::Advance() {
  if (--steps_under_way_ > 0) return;
  // A stream that broke looks like one that ended. Only a write tells them apart, and half an
  // upload must not become a table.
  if (!more_) {
    return reader_.SendInitialMetadata(
        StreamTag([this](bool connected) { connected ? ReadTable() : End(CallerGone()); }));
  }
  part_.Swap(&arriving_);
  steps_under_way_ = 2;
  ReadPart();
  Compute([this](const Caller&) { return table_->Add(part_); }, [this] { Advance(); });
}

void UploadCall::ReadTable() {
  const auto finish = [this](const Caller& caller) {
    ASSIGN_OR_RETURN(response_, table_->Finish(caller.execution));
    return absl::OkStatus();
  };
  Compute(finish, [this] { End(absl::OkStatus()); });
}

void UploadCall::Finish(const grpc::Status& status, void* tag) {
  table_.reset();
  reader_.Finish(response_, status, tag);
}

}  // namespace steelyard::server
