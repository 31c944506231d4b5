#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "core/base/status.h"

namespace steelyard::cli {

Outcome ListFunctions(const Arguments& arguments, const Client& client) {
  return Show(arguments, client.ListFunctions());
}

Outcome ListTables(const Arguments& arguments, const Client& client) {
  return Show(arguments, client.ListTables());
}

Outcome ShowTable(const Arguments& arguments, const Client& client) {
  return Show(arguments, client.GetTable(arguments.id));
}

Outcome DeleteTable(const Arguments& arguments, const Client& client) {
  RETURN_IF_ERROR(client.DeleteTable(arguments.id));
  return Show(arguments, v1::Empty());
}

Outcome ListModels(const Arguments& arguments, const Client& client) {
  return Show(arguments, client.ListModels());
}

Outcome ShowModel(const Arguments& arguments, const Client& client) {
  return Show(arguments, client.GetModel(arguments.id));
}

Outcome DeleteModel(const Arguments& arguments, const Client& client) {
  RETURN_IF_ERROR(client.DeleteModel(arguments.id));
  return Show(arguments, v1::Empty());
}

Outcome ListRuns(const Arguments& arguments, const Client& client) {
  return Show(arguments, client.ListRuns());
}

Outcome ShowRun(const Arguments& arguments, const Client& client) {
  return Show(arguments, client.GetRun(arguments.id));
}

Outcome DeleteRun(const Arguments& arguments, const Client& client) {
  RETURN_IF_ERROR(client.DeleteRun(arguments.id));
  return Show(arguments, v1::Empty());
}

}  // namespace steelyard::cli
