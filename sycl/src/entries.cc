// What jaxe calls, and the only place where exceptions become messages.

#include <mkl_service.h>

#include <map>
#include <mutex>

#include "queues.h"
#include "routines.h"

namespace jaxe_sycl {
namespace {

namespace abi = jaxe::sycl_package;

using Planner = Plan (*)(sycl::queue&, const Call&);

constexpr std::pair<std::string_view, Planner> kRoutines[] = {
    {"convolution", plan_convolution},
    {"deconvolution", plan_deconvolution},
    {"fft", plan_fft},
    {"gemm", plan_gemm},
    {"geqrf", plan_geqrf},
    {"gesvd", plan_gesvd},
    {"getrf", plan_getrf},
    {"matmul", plan_matmul},
    {"orgqr", plan_orgqr},
    {"potrf", plan_potrf},
    {"syevd", plan_syevd},
    {"trsm", plan_trsm},
    {"weights_gradient", plan_weights_gradient},
};

template <typename Work>
abi::Message message_of(Work work) {
  thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return message.assign(error.what()).c_str();
  } catch (...) {
    return "an unknown error";
  }
}

sycl::queue& queue_at(void* address) { return *static_cast<sycl::queue*>(address); }

// Makes products repeat bit for bit, on a GPU too, unless the process has used oneMKL already.
void configure_onemkl() {
  if (!std::getenv("MKL_CBWR")) mkl_cbwr_set(MKL_CBWR_AUTO);
}

Plan make_plan(sycl::queue& queue, const Call& call) {
  static std::once_flag configured;
  std::call_once(configured, configure_onemkl);
  for (const auto& [name, planner] : kRoutines) {
    if (name == call.routine()) return planner(queue, call);
  }
  throw std::invalid_argument("there is no such routine");
}

void run_to_end(const Plan& plan, sycl::queue& queue, const Memory& memory) {
  try {
    plan.run(queue, memory);
  } catch (...) {
    finish(queue);  // before the memory is reused
    throw;
  }
  finish(queue);
}

struct LivePlans {
  std::mutex mutex;
  std::map<void*, std::unique_ptr<Plan>> all;
};

LivePlans& live_plans() {
  static auto* const state = new LivePlans;
  return *state;
}

abi::Plan keep(Plan plan) {
  const std::lock_guard lock(live_plans().mutex);
  auto owned = std::make_unique<Plan>(std::move(plan));
  const abi::Plan kept{owned.get(), owned->workspace_bytes, owned->allows_trial_run};
  live_plans().all[kept.handle] = std::move(owned);
  return kept;
}

void release_plan(void* plan) {
  const std::lock_guard lock(live_plans().mutex);
  live_plans().all.erase(plan);
}

void release_queue(void* queue) {
  forget_onednn_stream(queue_at(queue));
  unwrap(queue_at(queue));
}

// A context that outlived this would have its kernels destroyed as the libraries are unloaded,
// which is after the GPU's driver has ended.
void release_everything() {
  live_plans().all.clear();
  close_onednn();
  mkl_free_buffers();
  unwrap_all();
}

constexpr abi::Entries kEntries = {
    .version = abi::kVersion,
    .wrap = [](const abi::Handles* handles,
               void** queue) { return message_of([&] { *queue = &wrap(*handles); }); },
    .unwrap = release_queue,
    .wait = [](void* queue) { return message_of([&] { finish(queue_at(queue)); }); },
    .plan =
        [](void* queue, const abi::Request* request, abi::Plan* plan) {
          return message_of([&] { *plan = keep(make_plan(queue_at(queue), Call(*request))); });
        },
    .run =
        [](void* plan, void* queue, void* const* arrays, void* workspace) {
          return message_of([&] {
            run_to_end(*static_cast<Plan*>(plan), queue_at(queue),
                       {arrays, static_cast<char*>(workspace)});
          });
        },
    .release = release_plan,
    .close = [] { message_of(release_everything); },
};

}  // namespace

extern "C" __attribute__((visibility("default"))) const abi::Entries* jaxe_sycl_entries() {
  return &kEntries;
}

}  // namespace jaxe_sycl
