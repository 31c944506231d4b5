#include "core/ids/sha256.h"

#include <openssl/evp.h>

#include <bit>
#include <new>

#include "absl/strings/escaping.h"

namespace steelyard {

static_assert(std::endian::native == std::endian::little);

std::string_view BytesOf(std::span<const double> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    throw std::bad_alloc();
  }
}

Sha256& Sha256::Bytes(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

Sha256& Sha256::Integer(uint64_t value) {
  return Bytes({reinterpret_cast<const char*>(&value), sizeof value});
}

Sha256& Sha256::Text(std::string_view text) { return Integer(text.size()).Bytes(text); }

std::string Sha256::Digest() {
  std::string digest(32, '\0');
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return digest;
}

std::string Sha256::HexDigest() { return absl::BytesToHexString(Digest()); }

}  // namespace steelyard
