// Each user's models. The store holds their specs, and memory those that were used of late; the
// rest are compiled again when asked for. Thread-safe.
//
// A model is referred to by its id, a unique prefix of that, or its name.
#pragma once

#include <memory>
#include <string>

#include "core/base/parallel.h"
#include "core/model/model.h"
#include "server/catalog/cache.h"
#include "server/catalog/tables.h"
#include "server/sharing/budget.h"
#include "server/store/store.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

class Models {
 public:
  Models(Store& store, Budget& budget, Tables& tables)
      : store_(store), budget_(budget), tables_(tables) {}

  // The model takes the stem of its file as a name, from any model that had it. It keeps its
  // other names.
  absl::StatusOr<v1::ModelInfo> Create(const std::string& owner, const v1::ModelSpec& spec,
                                       const Execution& execution);
  absl::StatusOr<v1::ModelInfo> Info(const std::string& owner, const std::string& reference);
  absl::StatusOr<v1::ModelList> List(const std::string& owner);
  // Refuses while a run is sampling it. Calls that hold the model finish undisturbed.
  absl::Status Delete(const std::string& owner, const std::string& reference);

  // Given the whole id of a model in memory, this never waits for the store.
  absl::StatusOr<std::shared_ptr<const Model>> Get(const std::string& owner,
                                                   const std::string& reference,
                                                   const Execution& execution);

  // Compiles a spec, and keeps no record of it.
  absl::StatusOr<std::shared_ptr<const Model>> Build(const std::string& owner,
                                                     const v1::ModelSpec& spec,
                                                     const Execution& execution);

  // The uploaded tables that a spec names.
  absl::StatusOr<TableMap> TablesOf(const std::string& owner, const v1::ModelSpec& spec,
                                    const Execution& execution);

  bool EvictOne() { return cache_.EvictOne(); }

 private:
  struct Compiled {
    std::shared_ptr<const Model> model;
    int64_t measured_bytes;

    v1::ModelInfo Describe(const std::string& id) const;
  };

  // Null unless `reference` is the whole id of a model that is in memory.
  std::shared_ptr<const Compiled> InMemory(const std::string& owner, const std::string& reference);
  absl::StatusOr<std::shared_ptr<const Compiled>> Load(const std::string& owner,
                                                       const std::string& id,
                                                       const Execution& execution);
  absl::StatusOr<std::shared_ptr<const Compiled>> Compile(const std::string& owner,
                                                          const v1::ModelSpec& spec,
                                                          const Execution& execution);
  absl::StatusOr<std::string> Resolve(const std::string& owner, const std::string& reference);
  absl::Status Record(const std::string& owner, const v1::ModelSpec& spec,
                      const v1::ModelInfo& info);

  Store& store_;
  Budget& budget_;
  Tables& tables_;
  // By id and owner.
  Cache<Compiled> cache_;
};

}  // namespace steelyard::server
