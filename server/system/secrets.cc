#include "server/system/secrets.h"

#include <openssl/ssl.h>

#include <cerrno>
#include <fstream>
#include <memory>
#include <sstream>
#include <system_error>

namespace steelyard::server {
namespace {

absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  const std::ifstream file(path);
  if (!file) return BadInput("cannot read ", path, ": ", std::generic_category().message(errno));
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

}  // namespace

absl::StatusOr<Tls> LoadTls(const std::string& certificate_path, const std::string& key_path) {
  Tls tls;
  ASSIGN_OR_RETURN(tls.certificate, ReadSecret(certificate_path));
  ASSIGN_OR_RETURN(tls.key, ReadSecret(key_path));
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_server_method()),
                                                             SSL_CTX_free);
  // Or OpenSSL would ask at the terminal.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_path.c_str()) != 1) {
    return BadInput(certificate_path, " holds no usable PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), key_path.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return BadInput(key_path, " does not hold that certificate's key, as PEM with no passphrase");
  }
  return tls;
}

absl::StatusOr<Access> LoadTokens(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadSecret(path));
  absl::StatusOr<Access> access = Access::Parse(text);
  RETURN_IF_ERROR(At(path, access.status()));
  return access;
}

}  // namespace steelyard::server
