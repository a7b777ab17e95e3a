// What jaxe calls, and the only place where exceptions become messages.

#include <mkl_service.h>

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

constexpr abi::Entries kEntries = {
    .version = abi::kVersion,
    .wrap = [](const abi::Handles* handles,
               void** queue) { return message_of([&] { *queue = &wrap(*handles); }); },
    .wait = [](void* queue) { return message_of([&] { finish(queue_at(queue)); }); },
    .plan =
        [](void* queue, const abi::Request* request, void** plan, int64_t* workspace_bytes) {
          return message_of([&] {
            auto* made = new Plan(make_plan(queue_at(queue), Call(*request)));
            *plan = made;
            *workspace_bytes = made->workspace_bytes;
          });
        },
    .run =
        [](void* plan, void* queue, void* const* arrays, void* workspace) {
          return message_of([&] {
            run_to_end(*static_cast<Plan*>(plan), queue_at(queue),
                       {arrays, static_cast<char*>(workspace)});
          });
        },
    .release = [](void* plan) { delete static_cast<Plan*>(plan); },
};

}  // namespace

extern "C" __attribute__((visibility("default"))) const abi::Entries* jaxe_sycl_entries() {
  return &kEntries;
}

}  // namespace jaxe_sycl
