// Matrix products and convolutions, by oneDNN.

#include <mutex>
#include <oneapi/dnnl/dnnl_sycl.hpp>
#include <unordered_map>

#include "routines.h"

namespace jaxe_sycl {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

// An engine for each context, so that equal primitives share their kernels, and a stream for each
// queue.
struct Sessions {
  std::mutex mutex;
  std::unordered_map<sycl::context, dnnl::engine> engines;
  std::unordered_map<sycl::queue, dnnl::stream> streams;
};

Sessions& sessions() {
  static auto* const state = new Sessions;
  return *state;
}

// oneDNN prints each failure to make one, so it is tried only once.
dnnl::engine engine_of(const sycl::queue& queue) {
  const std::lock_guard lock(sessions().mutex);
  const auto [entry, is_new] = sessions().engines.try_emplace(queue.get_context());
  dnnl::engine& engine = entry->second;
  if (is_new) engine = dnnl::sycl_interop::make_engine(queue.get_device(), queue.get_context());
  if (!engine) throw std::runtime_error("oneDNN does not work with this device or its driver");
  return engine;
}

dnnl::stream stream_of(const dnnl::engine& engine, sycl::queue& queue) {
  const std::lock_guard lock(sessions().mutex);
  dnnl::stream& stream = sessions().streams[queue];
  if (!stream) stream = dnnl::sycl_interop::make_stream(engine, queue);
  return stream;
}

dnnl::memory::data_type data_type_of(Type type) {
  using enum dnnl::memory::data_type;
  if (type == Type::kF16) return f16;
  if (type == Type::kBF16) return bf16;
  if (type == Type::kF32) return f32;
  if (type == Type::kF64) return f64;
  throw std::invalid_argument("oneDNN lacks this type");
}

// The array with its dimensions listed in `order`.
Layout layout_of(const Array& array, const Dims& order) {
  const Dims stored_strides = row_major_strides(array.dims);
  Dims dims, strides;
  for (const int64_t dim : order) {
    dims.push_back(array.dims.at(dim));
    strides.push_back(stored_strides.at(dim));
  }
  return {dims, data_type_of(array.type), strides};
}

// Whatever ONEDNN_DEFAULT_FPMATH_MODE says, float32 means float32, and results repeat.
dnnl::primitive_attr exact_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_deterministic(true);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// One primitive, and the copies between the layouts that its arrays have and those that it wants.
class Steps {
 public:
  struct Port {
    int argument;  // DNNL_ARG_*
    Layout stored;
  };

  // The last port is the result.
  Steps(const dnnl::primitive_desc& main, const std::vector<Port>& ports)
      : engine_(main.get_engine()) {
    const std::string name = main.impl_info_str();
    if (name.find("ref") != name.npos) {
      throw std::invalid_argument("oneDNN has only slow reference code for it");
    }
    Arguments arguments;
    std::optional<std::pair<Place, Place>> copy_out;
    for (size_t index = 0; index < ports.size(); ++index) {
      const Place stored{ports[index].stored, index};
      const Layout wanted = main.query_md(dnnl::query::exec_arg_md, ports[index].argument);
      const Place used = wanted == stored.layout ? stored : in_workspace(wanted);
      arguments[ports[index].argument] = used;
      if (used.array) continue;
      if (index + 1 < ports.size()) {
        add_copy(stored, used);
      } else {
        copy_out.emplace(used, stored);
      }
    }
    add(main, std::move(arguments));
    if (copy_out) add_copy(copy_out->first, copy_out->second);
  }

  Plan plan() && {
    Plan made = workspace_;
    made.run = [steps = std::move(*this)](sycl::queue& queue, const Memory& memory) {
      steps.run(queue, memory);
    };
    return made;
  }

 private:
  struct Place {
    Layout layout;
    std::optional<size_t> array;
    int64_t offset = 0;  // in the workspace, if it is no array
  };
  using Arguments = std::map<int, Place>;

  Place in_workspace(const Layout& layout) {
    return {layout, {}, workspace_.reserve(static_cast<int64_t>(layout.get_size()))};
  }

  void add(const dnnl::primitive_desc_base& description, Arguments arguments) {
    const Layout scratchpad = description.scratchpad_desc();
    if (scratchpad.get_size() > 0) arguments[DNNL_ARG_SCRATCHPAD] = in_workspace(scratchpad);
    steps_.emplace_back(dnnl::primitive(description.get()), std::move(arguments));
  }

  void add_copy(const Place& from, const Place& to) {
    add(dnnl::reorder::primitive_desc(engine_, from.layout, engine_, to.layout, exact_attributes()),
        {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  void run(sycl::queue& queue, const Memory& memory) const {
    dnnl::stream stream = stream_of(engine_, queue);
    std::vector<std::unordered_map<int, dnnl::memory>> in_use;
    in_use.reserve(steps_.size());
    for (const auto& [primitive, arguments] : steps_) {
      auto& bound = in_use.emplace_back();
      for (const auto& [argument, place] : arguments) {
        void* data = place.array ? memory.at<char>(*place.array) : memory.workspace + place.offset;
        bound[argument] = dnnl::sycl_interop::make_memory(
            place.layout, engine_, dnnl::sycl_interop::memory_kind::usm, data);
      }
      primitive.execute(stream, bound);
    }
    stream.wait();
  }

  dnnl::engine engine_;
  Plan workspace_;
  std::vector<std::pair<dnnl::primitive, Arguments>> steps_;
};

// What the three kinds of convolution share.
struct Convolution {
  // `places` says which of the call's arrays are the source, the weights and the destination.
  Convolution(const Call& call, std::array<size_t, 3> places)
      : source(layout_of(call.array(places[0]), call.option("source"))),
        weights(layout_of(call.array(places[1]), call.option("weights"))),
        destination(layout_of(call.array(places[2]), call.option("destination"))),
        strides(call.option("strides")),
        gaps(call.option("dilations")),
        low(call.option("low")),
        high(call.option("high")) {
    for (int64_t& gap : gaps) --gap;
    const int64_t groups = call.number("groups");
    if (groups == 1) return;
    Dims dims = weights.get_dims(), steps = weights.get_strides();
    dims[0] /= groups;
    steps.insert(steps.begin(), steps[0] * dims[0]);
    dims.insert(dims.begin(), groups);
    weights = Layout(dims, weights.get_data_type(), steps);
  }

  // The fast kernels take activations with the channels last, and choose the weights' layout.
  static Layout channels_last(const Layout& layout) {
    constexpr std::array kTags = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
    return {layout.get_dims(), layout.get_data_type(), kTags.at(layout.get_ndims() - 3)};
  }
  Layout any_weights() const { return {weights.get_dims(), weights.get_data_type(), Tag::any}; }

  template <typename Primitive>
  typename Primitive::primitive_desc forward(const dnnl::engine& engine, dnnl::prop_kind kind,
                                             dnnl::algorithm algorithm) const {
    return {engine,
            kind,
            algorithm,
            channels_last(source),
            any_weights(),
            channels_last(destination),
            strides,
            gaps,
            low,
            high,
            exact_attributes()};
  }

  template <typename Primitive>
  Plan plan_forward(const dnnl::engine& engine, dnnl::algorithm algorithm) const {
    return Steps(forward<Primitive>(engine, dnnl::prop_kind::forward_inference, algorithm),
                 {{DNNL_ARG_SRC, source}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, destination}})
        .plan();
  }

  Layout source, weights, destination;
  Dims strides, gaps, low, high;
};

// Winograd's algorithm would round differently.
constexpr dnnl::algorithm kDirect = dnnl::algorithm::convolution_direct;

}  // namespace

void forget_onednn_stream(const sycl::queue& queue) {
  const std::lock_guard lock(sessions().mutex);
  sessions().streams.erase(queue);
}

void close_onednn() {
  const std::lock_guard lock(sessions().mutex);
  sessions().streams.clear();
  sessions().engines.clear();
  dnnl::set_primitive_cache_capacity(0);
}

Plan plan_matmul(sycl::queue& queue, const Call& call) {
  const auto operand = [&](size_t index) {
    const bool is_transposed = call.option("transposed").at(index) != 0;
    return layout_of(call.array(index), is_transposed ? Dims{0, 2, 1} : Dims{0, 1, 2});
  };
  const Layout lhs = operand(0), rhs = operand(1), out = layout_of(call.array(2), {0, 1, 2});
  return Steps(dnnl::matmul::primitive_desc(engine_of(queue), lhs, rhs, out, exact_attributes()),
               {{DNNL_ARG_SRC, lhs}, {DNNL_ARG_WEIGHTS, rhs}, {DNNL_ARG_DST, out}})
      .plan();
}

Plan plan_convolution(sycl::queue& queue, const Call& call) {
  return Convolution(call, {0, 1, 2})
      .plan_forward<dnnl::convolution_forward>(engine_of(queue), kDirect);
}

Plan plan_deconvolution(sycl::queue& queue, const Call& call) {
  return Convolution(call, {0, 1, 2})
      .plan_forward<dnnl::deconvolution_forward>(engine_of(queue),
                                                 dnnl::algorithm::deconvolution_direct);
}

Plan plan_weights_gradient(sycl::queue& queue, const Call& call) {
  const Convolution of(call, {0, 2, 1});
  const dnnl::engine engine = engine_of(queue);
  Convolution forward = of;  // whose weights have the type of its other arrays
  forward.weights = Layout(of.weights.get_dims(), of.source.get_data_type(), Tag::any);
  const dnnl::convolution_backward_weights::primitive_desc gradient(
      engine, kDirect, Convolution::channels_last(of.source), of.any_weights(),
      Convolution::channels_last(of.destination), of.strides, of.gaps, of.low, of.high,
      forward.forward<dnnl::convolution_forward>(engine, dnnl::prop_kind::forward_training,
                                                 kDirect),
      exact_attributes());
  return Steps(gradient, {{DNNL_ARG_SRC, of.source},
                          {DNNL_ARG_DIFF_DST, of.destination},
                          {DNNL_ARG_DIFF_WEIGHTS, of.weights}})
      .plan();
}

}  // namespace jaxe_sycl
