#include "compiler/passes/expand/expanders.h"

namespace jaxe::passes {
namespace {

// Computes in f32 or wider, because sums over a whole batch would lose too much in less.
class BatchNorm {
 public:
  explicit BatchNorm(const Instruction& instruction)
      : instruction_(instruction),
        feature_(instruction.attributes.feature_index),
        x_(operand(0)),
        other_dims_(other_dims(x_.rank(), Dims{feature_})) {}

  Values inference() const { return {normalize(operand(3), operand(4))}; }

  Values training() const {
    const Value mean = mean_of(x_);
    const Value centred = x_ - spread(mean);
    const Value variance = mean_of(centred * centred);
    return {normalize(mean, variance), mean, variance};
  }

  Values gradient() const {
    const Value inverse = inverse_deviation(operand(3));
    const Value standard = (x_ - spread(operand(2))) * spread(inverse);
    const Value given = operand(4);
    const Value along = given * standard;
    const Value residual = given - spread(mean_of(given)) - standard * spread(mean_of(along));
    return {residual * spread(operand(1) * inverse), sum(along, other_dims_),
            sum(given, other_dims_)};
  }

 private:
  Value operand(size_t i) const {
    const Value given = operand_of(instruction_, i);
    return bit_width(given.dtype()) < 32 ? convert(given, DType::kF32) : given;
  }
  Value spread(Value per_feature) const { return broadcast(per_feature, x_.dims(), {feature_}); }
  Value mean_of(Value x) const {
    return sum(x, other_dims_) / static_cast<double>(product(pick(x.dims(), other_dims_)));
  }
  Value inverse_deviation(Value variance) const {
    return hlo::elementwise(Opcode::kRsqrt, {variance + instruction_.attributes.epsilon});
  }
  Value normalize(Value mean, Value variance) const {
    return (x_ - spread(mean)) * spread(operand(1) * inverse_deviation(variance)) +
           spread(operand(2));
  }

  const Instruction& instruction_;
  int64_t feature_;
  Value x_;
  Dims other_dims_;
};

}  // namespace

Value expand_batch_norm(Instruction& instruction) {
  const BatchNorm norm(instruction);
  Values results = instruction.opcode == Opcode::kBatchNormInference  ? norm.inference()
                   : instruction.opcode == Opcode::kBatchNormTraining ? norm.training()
                                                                      : norm.gradient();
  for (Value& result : results) result = convert(result, instruction.operand(0)->shape.dtype);
  return array_or_tuple(results);
}

}  // namespace jaxe::passes
