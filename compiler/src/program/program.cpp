#include "program.hpp"

#include <algorithm>
#include <xtape/kernels/fail.hpp>

namespace xtape::detail {

Program::~Program() {
  for (const Callee& each : callees_) {
    if (each.primitive != nullptr) {
      std::destroy_at(each.primitive);
    }
  }
}

Variable Program::add_variable(DType dtype, const Shape& shape) {
  const auto fits = [&](std::uint32_t number) {
    return types_[number].dtype == dtype && types_[number].shape == shape;
  };
  const auto next = static_cast<Variable>(variable_count());
  if (next > 0 && fits(type_numbers_.back())) {
    type_numbers_.push_back(type_numbers_.back());
    return next;
  }
  const Index size = kernels::checked_size(shape);
  auto [found, end] = types_by_size_.equal_range(size);
  found = std::find_if(found, end, [&](const auto& known) { return fits(known.second); });
  if (found == end) {
    found = types_by_size_.emplace(size, types_.size());
    types_.push_back({dtype, shape, size});
  }
  type_numbers_.push_back(found->second);
  return next;
}

Variable Program::add_variable(const Tensor& model) {
  return add_variable(model.dtype(), model.shape());
}

Variable Program::add_constant(const Tensor& value) {
  return constants.emplace(add_variable(value), value).first->first;
}

Instruction Program::call(Callee callee, std::span<const Variable> inputs) {
  callee.first_input = static_cast<std::uint32_t>(operands_.size());
  callee.input_count = static_cast<std::uint32_t>(inputs.size());
  const Instruction instruction{
      .kind = Instruction::Kind::call,
      .is_paused = callee.op.policy == SweepPolicy::none,
      .fields = {static_cast<std::uint32_t>(callees_.size())},
      .output = static_cast<Variable>(variable_count() - callee.output_count)};
  callees_.push_back(std::move(callee));
  operands_.insert(operands_.end(), inputs.begin(), inputs.end());
  return instruction;
}

Instruction Program::call(const Op& op, const Primitive& primitive,
                          std::span<const Variable> inputs, std::size_t output_count) {
  return call({op, primitive.copy_into(arena_), {}, 0, 0, static_cast<std::uint32_t>(output_count)},
              inputs);
}

Instruction Program::call(std::shared_ptr<const loops::Kernel> kernel,
                          std::span<const Variable> inputs, std::size_t output_count) {
  const Op op{"kernel", SweepPolicy::none};
  return call({op, nullptr, std::move(kernel), 0, 0, static_cast<std::uint32_t>(output_count)},
              inputs);
}

Lowering Program::lowering(const Instruction& instruction) const {
  return instruction.kind == Instruction::Kind::call && callee(instruction).primitive != nullptr
             ? callee(instruction).primitive->lower(type(inputs(instruction)[0]).dtype)
             : Lowering();
}

bool Program::takes(std::span<const Tensor> given) const {
  return std::ranges::equal(arguments, given,
                            [this](Variable v, const Tensor& x) { return type(v).describes(x); });
}

std::vector<std::uint32_t> Program::last_uses() const {
  std::vector<std::uint32_t> last(variable_count());
  for (std::uint32_t number = 0; const Instruction& instruction : instructions) {
    ++number;
    for (const Variable input : inputs(instruction)) {
      last[input] = number;
    }
  }
  for (const Variable result : results) {
    last[result] = kNoVariable;
  }
  return last;
}

}  // namespace xtape::detail
