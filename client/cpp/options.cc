#include "client/cpp/options.h"

#include <cstdlib>

namespace steelyard::client {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace

ConnectOptions WithEnvironment(ConnectOptions options) {
  if (options.address.empty()) options.address = Variable("STEELYARD_SERVER");
  if (options.token.empty()) options.token = Variable("STEELYARD_TOKEN");
  if (options.tls_roots.empty()) options.tls_roots = Variable("STEELYARD_TLS_ROOTS");
  if (options.server_program.empty()) options.server_program = Variable("STEELYARD_SERVER_PROGRAM");
  if (Variable("STEELYARD_INSECURE") == "1") options.insecure = true;
  return options;
}

}  // namespace steelyard::client
