#include "runtime/driver/discovery.h"

#include <glob.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "base/error.h"
#include "base/log.h"
#include "runtime/driver/emulated_memory.h"
#include "runtime/driver/level_zero/device.h"
#include "runtime/driver/opencl/gpu_device.h"
#include "runtime/driver/opencl/search.h"

namespace jaxe::driver {
namespace {

using Devices = std::vector<std::shared_ptr<Device>>;

struct Known {
  std::mutex mutex;
  std::map<std::string, Finding> drivers;
  std::map<std::tuple<int, bool, std::string>, std::weak_ptr<Device>> cpu_devices;
};

// Never destroyed: the vendors' libraries may be gone by the time that static destructors run.
Known& known() {
  static auto* const state = new Known;
  return *state;
}

// Asks a driver once in the life of the process.
template <typename List>
Finding ask(const std::string& driver, List list) {
  const std::lock_guard lock(known().mutex);
  const auto [entry, is_new] = known().drivers.try_emplace(driver, Finding{driver});
  try {
    if (is_new) entry->second.offers = list();
  } catch (const Error& error) {
    entry->second.problem = error.what();
  }
  return entry->second;
}

Finding ask_level_zero() {
  return ask("Level Zero", [] {
    std::vector<Offer> offers;
    int number = 0;
    for (const level_zero::Gpu& gpu : level_zero::find_gpus()) {
      offers.push_back({{Backend::kLevelZero, false, number, {}, !gpu.tiles.empty()}, gpu.whole});
      for (int tile = 0; tile < std::ssize(gpu.tiles); ++tile) {
        offers.push_back({{Backend::kLevelZero, false, number, tile}, gpu.tiles[tile]});
      }
      ++number;
    }
    return offers;
  });
}

// Intel's come first, so their numbers do not depend on whether the others are asked.
std::vector<Finding> ask_opencl(const Settings& settings, bool other_vendors) {
  const auto contains = [](const std::string& library, const char* name) {
    return library.find(name) != library.npos;
  };
  const bool is_named = !settings.opencl_driver.empty();
  std::vector<std::string> libraries = opencl::installed_drivers();
  const auto others = std::stable_partition(
      libraries.begin(), libraries.end(),
      [&](const std::string& library) { return contains(library, "libigdrcl"); });
  if (!other_vendors) libraries.erase(others, libraries.end());
  std::erase_if(libraries, [&](const auto& library) { return contains(library, "libintelocl"); });
  if (is_named) libraries = {settings.opencl_driver};

  std::vector<Finding> findings;
  int number = 0;
  for (const std::string& library : libraries) {
    findings.push_back(ask(concat(is_named ? "JAXE_OPENCL_DRIVER=" : "OpenCL ", library), [&] {
      std::vector<Offer> offers;
      for (const auto& device : opencl::find_gpus(library, is_named))
        offers.push_back({{}, device});
      return offers;
    }));
    for (Offer& offer : findings.back().offers) offer.place.number = number++;
  }
  return findings;
}

// A card is much faster than the GPU in the processor, which joins it only on request.
Devices choose(const Finding& finding, const Selector& selector) {
  std::vector<Offer> offers = finding.offers;
  std::erase_if(offers, [&](const Offer& offer) { return !selector.accepts(offer.place); });
  const auto integrated =
      std::stable_partition(offers.begin(), offers.end(),
                            [](const Offer& offer) { return !offer.device->info().is_integrated; });
  Devices devices;
  for (auto offer = offers.begin(); offer != offers.end(); ++offer) {
    if (offer < integrated || integrated == offers.begin() ||
        selector.names_by_number(offer->place)) {
      devices.push_back(offer->device);
    }
  }
  return devices;
}

// WSL2 has /dev/dxg in place of render nodes.
bool has_gpu_node() {
  glob_t nodes{};
  const bool found = glob("/dev/{dri/renderD*,dxg}", GLOB_BRACE, nullptr, &nodes) == 0;
  globfree(&nodes);
  return found;
}

Selector::Place cpu_place(const std::vector<Finding>& opencl_gpus) {
  Selector::Place place{.is_cpu = true};
  for (const Finding& finding : opencl_gpus) place.number += std::ssize(finding.offers);
  return place;
}

// Empty if it is to be the CPU.
Devices choose_gpus(const Settings& settings) {
  if (!settings.target.empty() || settings.cpu_devices > 1) return {};
  const bool is_named = !settings.opencl_driver.empty();
  if (settings.device_selector.empty() && !is_named && !has_gpu_node()) return {};
  const Selector selector(settings.device_selector);
  std::string problems;
  const auto consider = [&](const Finding& finding) {
    if (!finding.problem.empty()) problems += concat("; ", finding.problem);
    return choose(finding, selector);
  };
  if (!is_named && selector.may_accept_gpu(Backend::kLevelZero)) {
    if (Devices devices = consider(ask_level_zero()); !devices.empty()) return devices;
  }
  std::vector<Finding> findings;
  if (selector.may_accept_gpu(Backend::kOpenCl)) {
    findings = ask_opencl(settings, selector.names(Backend::kOpenCl));
  }
  for (const Finding& finding : findings) {
    if (Devices devices = consider(finding); !devices.empty()) return devices;
  }
  if (!is_named && selector.accepts(cpu_place(findings))) return {};
  fail(ErrorCode::kNotFound, "found no device for ",
       is_named ? "JAXE_OPENCL_DRIVER=" + settings.opencl_driver
                : "ONEAPI_DEVICE_SELECTOR=" + settings.device_selector,
       problems, ". `python -m jaxe doctor` says more");
}

std::string direct_call_fault(const Settings& settings) {
  if (!settings.tests_direct_calls) return "";
  return opencl::cpu_platform()->direct_call_fault({settings.cache_dir, settings.cache_limit});
}

std::shared_ptr<Device> open_cpu(const Settings& settings, int number) {
  const std::string fault = direct_call_fault(settings);
  if (!fault.empty()) {
    log_once(LogLevel::kWarning,
             "jaxe launches the CPU device's kernels through a queue, which is slower: " + fault);
  }
  const std::lock_guard lock(known().mutex);
  std::weak_ptr<Device>& live =
      known().cpu_devices[{number, settings.shareable_memory, settings.target}];
  std::shared_ptr<Device> device = live.lock();
  if (device) return device;
  device =
      opencl::cpu_platform()->open_device({.number = number,
                                           .shareable_memory = settings.shareable_memory,
                                           .direct_calls = fault.empty(),
                                           .cache = {settings.cache_dir, settings.cache_limit}});
  if (!settings.target.empty())
    device = emulate_device_memory(device, emulated_gpu(settings.target));
  live = device;
  return device;
}

}  // namespace

bool require_device(const Settings& settings) {
  if (!choose_gpus(settings).empty()) return true;
  opencl::cpu_platform();
  return false;
}

Devices open_devices(const Settings& settings) {
  Devices devices = choose_gpus(settings);
  if (!devices.empty()) return devices;
  for (int number = 0; number < settings.cpu_devices; ++number) {
    devices.push_back(open_cpu(settings, number));
  }
  return devices;
}

std::vector<Finding> survey(const Settings& settings) {
  std::vector<Finding> findings = ask_opencl(settings, true);
  Finding cpu{"OpenCL CPU runtime"};
  try {
    const std::string fault = direct_call_fault(settings);
    cpu.offers.push_back({cpu_place(findings), open_cpu(settings, 0),
                          fault.empty() ? "kernels are called directly"
                                        : "kernels go through a queue, which is slower: " + fault});
  } catch (const Error& error) {
    cpu.problem = error.what();
  }
  findings.insert(findings.begin(), ask_level_zero());
  findings.push_back(std::move(cpu));
  return findings;
}

}  // namespace jaxe::driver
