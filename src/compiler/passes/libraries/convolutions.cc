// HLO has one convolution, which also expresses the two gradients of one. oneDNN has three.
#include <algorithm>

#include "compiler/passes/libraries/rules.h"

namespace jaxe::passes {
namespace {

using hlo::WindowDim;

// In oneDNN's terms.
struct Form {
  std::string_view routine;
  Dims source, weights, destination;
  int64_t groups = 1;
  Dims strides, dilations, low, high;
  bool reverses_kernel = false;
};

int64_t extent(int64_t size, int64_t dilation) { return (size - 1) * dilation + 1; }

// Adds a spatial dimension of a plain convolution, with just the padding that its windows reach.
// Fails if that would mean cutting off more than oneDNN ignores by itself.
bool add_window(Form& form, const WindowDim& window, int64_t source, int64_t destination) {
  const int64_t high = (destination - 1) * window.stride +
                       extent(window.size, window.window_dilation) - source - window.padding_low;
  form.strides.push_back(window.stride);
  form.dilations.push_back(window.window_dilation);
  form.low.push_back(window.padding_low);
  form.high.push_back(std::max<int64_t>(high, 0));
  return window.padding_low >= 0 && high > -window.stride;
}

Form with_roles_unchanged(std::string_view routine, const hlo::ConvolutionDims& dims) {
  return {routine, joined({dims.input_batch, dims.input_feature}, dims.input_spatial),
          joined({dims.kernel_output_feature, dims.kernel_input_feature}, dims.kernel_spatial),
          joined({dims.output_batch, dims.output_feature}, dims.output_spatial),
          dims.feature_group_count};
}

std::optional<Form> as_convolution(const Instruction& op) {
  const hlo::ConvolutionDims& dims = op.attributes.convolution;
  Form form = with_roles_unchanged("convolution", dims);
  for (size_t i = 0; i < dims.input_spatial.size(); ++i) {
    if (!add_window(form, op.attributes.window[i], op.operand(0)->shape.dims[dims.input_spatial[i]],
                    op.shape.dims[dims.output_spatial[i]])) {
      return {};
    }
  }
  return form;
}

// Each input element is spread over a window of the result. The padding is what is cut from that.
std::optional<Form> as_deconvolution(const Instruction& op) {
  Form form = with_roles_unchanged("deconvolution", op.attributes.convolution);
  form.reverses_kernel = true;
  for (const WindowDim& window : op.attributes.window) {
    const int64_t reach = extent(window.size, window.window_dilation) - 1;
    form.strides.push_back(window.base_dilation);
    form.dilations.push_back(window.window_dilation);
    form.low.push_back(reach - window.padding_low);
    form.high.push_back(reach - window.padding_high);
    if (window.stride != 1 || form.low.back() < 0 || form.high.back() <= -window.base_dilation) {
      return {};
    }
  }
  return form;
}

// The kernel is the gradient of some convolution's result, and the result is that of its weights.
// Batch and features trade places, and so do stride and dilation.
std::optional<Form> as_weights_gradient(const Instruction& op) {
  const hlo::ConvolutionDims& dims = op.attributes.convolution;
  Form form{"weights_gradient", joined({dims.input_feature, dims.input_batch}, dims.input_spatial),
            joined({dims.output_feature, dims.output_batch}, dims.output_spatial),
            joined({dims.kernel_input_feature, dims.kernel_output_feature}, dims.kernel_spatial),
            dims.batch_group_count};
  for (size_t i = 0; i < dims.input_spatial.size(); ++i) {
    const WindowDim& window = op.attributes.window[i];
    const WindowDim original{.size = op.shape.dims[dims.output_spatial[i]],
                             .stride = window.window_dilation,
                             .padding_low = window.padding_low,
                             .window_dilation = window.stride};
    if (!add_window(form, original, op.operand(0)->shape.dims[dims.input_spatial[i]],
                    window.size)) {
      return {};
    }
  }
  return form;
}

std::optional<Form> form_of(const Instruction& op) {
  const hlo::ConvolutionDims& dims = op.attributes.convolution;
  const std::vector<WindowDim>& window = op.attributes.window;
  const bool has_batch_groups = dims.batch_group_count > 1;
  if (window.empty() || window.size() > 3) return {};
  if (std::any_of(window.begin(), window.end(), [](auto dim) { return dim.base_dilation > 1; })) {
    return has_batch_groups ? std::nullopt : as_deconvolution(op);
  }
  if (dims.feature_group_count > 1) return has_batch_groups ? std::nullopt : as_convolution(op);
  const bool kernel_is_an_image = product(pick(op.operand(1)->shape.dims, dims.kernel_spatial)) >
                                  product(pick(op.shape.dims, dims.output_spatial));
  return has_batch_groups || kernel_is_an_image ? as_weights_gradient(op) : as_convolution(op);
}

}  // namespace

bool is_large_convolution(const Instruction& convolution) {
  const Shape& kernel = convolution.operand(1)->shape;
  const int64_t terms = kernel.element_count() /
                        kernel.dims[convolution.attributes.convolution.kernel_output_feature];
  return convolution.shape.element_count() >= kFewestMultiplications / terms;
}

Value offer_convolution(Instruction& convolution, const Libraries& libraries) {
  const std::optional<Form> form = form_of(convolution);
  if (!form || !has_library_types(convolution)) return {};
  const hlo::Attributes& attributes = convolution.attributes;
  Dims reversed;
  for (size_t i = 0; i < attributes.window.size(); ++i) {
    if (attributes.window[i].reversed != form->reverses_kernel) {
      reversed.push_back(attributes.convolution.kernel_spatial[i]);
    }
  }
  return offer_in_any_width(
      libraries, form->routine,
      {operand_of(convolution, 0), reverse(operand_of(convolution, 1), reversed)},
      convolution.shape,
      dictionary_of({{"source", form->source},
                     {"weights", form->weights},
                     {"destination", form->destination},
                     {"groups", {form->groups}},
                     {"strides", form->strides},
                     {"dilations", form->dilations},
                     {"low", form->low},
                     {"high", form->high}}));
}

}  // namespace jaxe::passes
