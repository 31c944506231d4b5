#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace steelyard {

// Doubles as the little-endian bytes that ids and the store are defined on.
std::string_view BytesOf(std::span<const double> values);

// A running SHA-256.
class Sha256 {
 public:
  Sha256();

  Sha256& Bytes(std::string_view bytes);
  // 8 little-endian bytes.
  Sha256& Integer(uint64_t value);
  // The length as an Integer, then the bytes.
  Sha256& Text(std::string_view text);

  // Each ends the hash: 32 bytes, or their 64 hexadecimal digits.
  std::string Digest();
  std::string HexDigest();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace steelyard
