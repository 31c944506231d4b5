// What the names in a model's formulas mean, apart from the columns of a table.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/formula/language/family.h"
#include "core/formula/language/library.h"
#include "core/formula/language/syntax.h"

namespace steelyard {

// What is no error in a model, but worth a look. Thread-safe.
class Remarks {
 public:
  void Add(std::string remark);
  // Each comes once.
  std::vector<std::string> All() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> remarks_;
};

struct Scope {
  template <typename Value>
  using ByName = std::map<std::string, Value, std::less<>>;

  const Library* library = &Library::Standard();
  ByName<Variable> parameters = {};
  ByName<Family> families = {};
  ByName<Formula> definitions = {};
  ByName<Function> functions = {};
  // Parameters that cannot be used here, each with the reason.
  ByName<std::string> barred = {};
  // Shared with every copy of the scope. It may be null.
  std::shared_ptr<Remarks> remarks = nullptr;

  // Adds an entry of [define], whose key is a name, or a signature such as "taper(m, low = 5)".
  absl::Status Define(const std::string& key, Formula body);
};

}  // namespace steelyard
