#include "client/cpp/upload.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cstdint>
#include <memory>

#include "absl/strings/escaping.h"
#include "core/base/status.h"

namespace steelyard::client {
namespace {

class Sha256 {
 public:
  Sha256() { EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr); }

  void AddBytes(std::string_view bytes) {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  }
  void AddNumber(uint64_t number) {
    char bytes[8];
    for (int i = 0; i < 8; ++i) bytes[i] = static_cast<char>(number >> (8 * i));
    AddBytes({bytes, 8});
  }
  void AddText(std::string_view text) {
    AddNumber(text.size());
    AddBytes(text);
  }
  std::string Finish() {
    unsigned char digest[32];
    EVP_DigestFinal_ex(context_.get(), digest, nullptr);
    return {std::begin(digest), std::end(digest)};
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

absl::StatusOr<v1::Id> TableId(const v1::TableFormat& format,
                               const std::vector<UploadPart>& parts) {
  Sha256 layout;
  layout.AddText("steelyard table 1");
  layout.AddNumber(format.matrix());
  layout.AddNumber(format.add_source());
  layout.AddNumber(format.names_size());
  for (const std::string& name : format.names()) layout.AddText(name);
  for (const UploadPart& part : parts) {
    Sha256 content;
    RETURN_IF_ERROR(part.read([&](std::string_view piece) {
      content.AddBytes(piece);
      return true;
    }));
    layout.AddText(part.is_file ? "file" : "numbers");
    layout.AddText(part.name);
    layout.AddBytes(content.Finish());
  }
  v1::Id id;
  id.set_id(absl::BytesToHexString(layout.Finish()));
  return id;
}

// Then it need not be hashed first. Only a private server has few enough tables to list.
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
  bool open = writer.Write(request);
  for (const UploadPart& part : parts) {
    if (!open) break;
    RETURN_IF_ERROR(part.read([&](std::string_view piece) {
      if (part.is_file) {
        request.mutable_file()->set_name(part.name);
        request.mutable_file()->mutable_data()->assign(piece);
      } else {
        request.mutable_column()->set_name(part.name);
        request.mutable_column()->mutable_float64()->assign(piece);
      }
      return open = writer.Write(request);
    }));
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
    if (!absl::IsNotFound(known.status())) return known;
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
