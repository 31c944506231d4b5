#include "client/cpp/upload.h"

#include <algorithm>

#include "core/ids/table_digest.h"

namespace steelyard::client {
namespace {

// A table that was read by these rules is sent again, to be read by the latest.
constexpr int kOutdatedEdition = 1;

// Gives the upload's chunks to `take`, until that returns false.
absl::Status ForEachChunk(const std::vector<UploadPart>& parts,
                          const std::function<bool(const v1::UploadTableRequest&)>& take) {
  v1::UploadTableRequest request;
  bool wanted = true;
  for (const UploadPart& part : parts) {
    if (!wanted) break;
    RETURN_IF_ERROR(part.read([&](std::string_view piece) {
      if (part.is_file) {
        request.mutable_file()->set_name(part.name);
        request.mutable_file()->mutable_data()->assign(piece);
      } else {
        request.mutable_column()->set_name(part.name);
        request.mutable_column()->mutable_float64()->assign(piece);
      }
      return wanted = take(request);
    }));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Id> TableId(const v1::TableFormat& format,
                               const std::vector<UploadPart>& parts) {
  TableDigest digest;
  RETURN_IF_ERROR(ForEachChunk(parts, [&](const v1::UploadTableRequest& chunk) {
    if (chunk.has_column()) return digest.Add(chunk.column()).ok();
    digest.Add(chunk.file());
    return true;
  }));
  v1::Id id;
  id.set_id(digest.Finish(format));
  return id;
}

// A table that is plainly new is sent without being hashed first. Only a private server has few
// enough tables to list.
bool IsPlainlyNew(const Connection& connection, const std::vector<UploadPart>& parts) {
  if (!connection.is_private()) return false;
  const auto list = connection.Call(&Connection::Stub::ListTables, v1::Empty());
  return list.ok() && std::ranges::none_of(list->tables(), [&](const v1::TableInfo& table) {
           return std::ranges::equal(parts, table.files(), {}, &UploadPart::name) ||
                  std::ranges::equal(parts, table.columns(), {}, &UploadPart::name,
                                     &v1::ColumnInfo::name);
         });
}

// A refused write is no error here: the call's own status says why it ended.
absl::Status WriteParts(const v1::TableFormat& format, const std::vector<UploadPart>& parts,
                        grpc::ClientWriter<v1::UploadTableRequest>& writer) {
  v1::UploadTableRequest request;
  *request.mutable_format() = format;
  if (writer.Write(request)) {
    RETURN_IF_ERROR(ForEachChunk(parts, [&](const auto& chunk) { return writer.Write(chunk); }));
  }
  writer.WritesDone();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::TableInfo> Upload(const Connection& connection, const v1::TableFormat& format,
                                     const std::vector<UploadPart>& parts) {
  const bool repeatable = std::ranges::all_of(parts, &UploadPart::repeatable);
  if (repeatable && !IsPlainlyNew(connection, parts)) {
    ASSIGN_OR_RETURN(const v1::Id id, TableId(format, parts));
    auto known = connection.Call(&Connection::Stub::GetTable, id);
    if (known.ok() ? known->edition() != kOutdatedEdition : !absl::IsNotFound(known.status())) {
      return known;
    }
  }
  v1::TableInfo info;
  RETURN_IF_ERROR(connection.Retry([&](Connection::Stub& stub, grpc::ClientContext& context) {
    const auto writer = stub.UploadTable(&context, &info);
    absl::Status read = WriteParts(format, parts, *writer);
    if (!read.ok()) context.TryCancel();
    const absl::Status sent = Connection::FromGrpc(writer->Finish());
    if (!read.ok()) return read;
    return absl::IsUnavailable(sent) && !repeatable ? absl::AbortedError(sent.message()) : sent;
  }));
  return info;
}

}  // namespace steelyard::client
