// Where an execution's context gets its entries from: the caller of PJRT, and the scopes that are
// open on the calling thread.
#pragma once

#include <memory>
#include <vector>

#include "jaxe/execution_context.h"

namespace jaxe::runtime {

using SharedContext = std::shared_ptr<ExecutionContext>;

// Until it is closed, executions that this thread starts get the entries of `context`.
void open_scope(SharedContext context);
void close_scope(const ExecutionContext& context);

// Raises an error that names the type, by its registered name, if `context` has it already.
void insert_entry(ExecutionContext& context, int64_t type_id, void* data,
                  ExecutionContext::Deleter deleter = nullptr);

// One execution's own context. It borrows its sources' entries, and so keeps them alive.
class UserData {
 public:
  // `given` may be null.
  explicit UserData(const SharedContext& given);

  ExecutionContext& context() { return context_; }

 private:
  std::vector<SharedContext> sources_;
  ExecutionContext context_;
};

}  // namespace jaxe::runtime
