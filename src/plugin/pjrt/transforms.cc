#include "plugin/pjrt/transforms.h"

#include <memory>
#include <mutex>

#include "plugin/pjrt/api.h"

namespace jaxe::pjrt {
namespace {

enum class Stage : int { kBeforeScheduling, kAfterScheduling };

struct TransformArgs {
  size_t struct_size = sizeof(TransformArgs);
  int64_t api_version = 1;
  void* reply_owner = nullptr;
  void (*release_reply)(void*) = nullptr;
  bool has_error = false;
  ErrorCode code = ErrorCode::kUnknown;
  Text message{};
  Text module{};
  Text transformed{};
  bool changed = false;
  void* later_fields[8] = {};  // which a newer caller reads as empty
};

// The caller finds its own state from this struct's address.
struct Callbacks {
  int64_t version;
  void (*destroy)(Callbacks*);
  void (*transform)(Callbacks*, TransformArgs*);
};

struct RegisterArgs {
  size_t struct_size;
  Text name;
  Stage stage;
  Callbacks* callbacks;
};

struct ClearArgs {
  size_t struct_size;
  Stage stage;
  Text name;
  Callbacks* callbacks;
  bool cleared;
};

struct Pass {
  std::string name;
  Stage stage;
  Callbacks* callbacks;
  bool is_cleared = false;
};

struct Passes {
  std::mutex mutex;
  std::vector<std::shared_ptr<Pass>> all;  // shared with the compiles that use them
};

Passes& passes() {
  static auto* const state = new Passes;
  return *state;
}

std::optional<std::string> run(const Pass& pass, std::string_view module) {
  TransformArgs args{.module = module};
  pass.callbacks->transform(pass.callbacks, &args);
  const std::shared_ptr<void> reply(
      args.reply_owner, args.release_reply ? args.release_reply : [](void*) {});
  if (args.has_error) fail(args.code, args.message.view());
  if (!args.changed) return {};
  return std::string(args.transformed.view());
}

void add(const RegisterArgs& args) {
  if (args.stage != Stage::kBeforeScheduling && args.stage != Stage::kAfterScheduling) {
    unimplemented("jaxe has no pipeline stage ", static_cast<int>(args.stage), " for the pass ",
                  args.name.view());
  }
  const std::lock_guard lock(passes().mutex);
  passes().all.push_back(
      std::make_shared<Pass>(Pass{std::string(args.name.view()), args.stage, args.callbacks}));
}

// jaxlib's destructors need Python's lock, which only the caller of this entry is sure to hold. So
// a pass that a compile still uses is destroyed by a later call.
void clear(ClearArgs& args) {
  std::vector<Callbacks*> unused;
  std::unique_lock lock(passes().mutex);
  args.cleared = false;
  std::erase_if(passes().all, [&](const std::shared_ptr<Pass>& pass) {
    if (!pass->is_cleared && pass->stage == args.stage && pass->name == args.name.view()) {
      pass->is_cleared = args.cleared = true;
    }
    if (!pass->is_cleared || pass.use_count() > 1) return false;
    unused.push_back(pass->callbacks);
    return true;
  });
  lock.unlock();
  for (Callbacks* callbacks : unused) {
    if (callbacks->destroy) callbacks->destroy(callbacks);
  }
}

}  // namespace

std::vector<compiler::Transform> registered_transforms() {
  std::vector<compiler::Transform> transforms;
  const std::lock_guard lock(passes().mutex);
  for (const std::shared_ptr<Pass>& pass : passes().all) {
    if (pass->is_cleared) continue;
    transforms.push_back({pass->name,
                          pass->stage == Stage::kBeforeScheduling
                              ? compiler::Stage::kBeforeScheduling
                              : compiler::Stage::kAfterScheduling,
                          [pass](std::string_view module) { return run(*pass, module); }});
  }
  return transforms;
}

void define_transform_entries(Api& api) {
  static ExtensionTable<2> table(
      ExtensionType::kTransforms,
      {entry([](RegisterArgs& args) { add(args); }), entry([](ClearArgs& args) { clear(args); })});
  api.add(table.header);
}

}  // namespace jaxe::pjrt
