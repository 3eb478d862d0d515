#include <algorithm>
#include <xtape/kernels/fail.hpp>

#include "../backends/routine.hpp"
#include "program.hpp"

namespace xtape::detail {
namespace {

const char* fault_in_types(const Program& program, const Instruction& instruction) {
  const std::span<const Variable> inputs = program.inputs(instruction);
  if (instruction.kind == Instruction::Kind::comparison) {
    return instruction.output < program.sites.size() ? nullptr : "has no site";
  }
  if (instruction.kind != Instruction::Kind::call) {
    const ValueType& type = program.type(inputs[0]);
    const bool fits =
        instruction.is_guard() || (is_real(type.dtype) && type.shape.empty() &&
                                   program.have_same_type(inputs[0], instruction.output));
    return fits && program.have_same_type(inputs[0], inputs[1]) ? nullptr : "mixes types";
  }
  const loops::Routine* kernel = program.callee(instruction).kernel.get();
  const auto fits = [&](const loops::Port& port, Variable v) {
    return port.dtype == program.type(v).dtype && port.shape == program.type(v).shape;
  };
  Variable output = instruction.output;
  return kernel == nullptr || (std::ranges::equal(kernel->inputs, inputs, fits) &&
                               kernel->outputs.size() == program.output_count(instruction) &&
                               std::ranges::all_of(
                                   kernel->outputs,
                                   [&](const loops::Port& port) { return fits(port, output++); }))
             ? nullptr
             : "does not fit its kernel";
}

}  // namespace

std::string verify(const Program& program) {
  std::vector<bool> is_set(program.variable_count());
  const auto set = [&](Variable v) {
    return v < is_set.size() && !is_set[v] && (is_set[v] = true);
  };
  const auto are_set = [&](std::span<const Variable> variables) {
    return std::ranges::all_of(variables,
                               [&](Variable v) { return v < is_set.size() && is_set[v]; });
  };
  if (!std::ranges::all_of(program.arguments, set) ||
      !std::ranges::all_of(program.constants, [&](const auto& each) { return set(each.first); })) {
    return "an argument or a constant is set twice";
  }
  for (std::size_t number = 0; const Instruction& instruction : program.instructions) {
    const char* fault =
        are_set(program.inputs(instruction)) ? nullptr : "reads what is not yet set";
    for (std::uint32_t k = 0; k < program.output_count(instruction); ++k) {
      fault = set(instruction.output + k) ? fault : "sets a variable again";
    }
    fault = fault != nullptr ? fault : fault_in_types(program, instruction);
    if (fault != nullptr) {
      return kernels::text("instruction ", number, ' ', fault);
    }
    ++number;
  }
  return are_set(program.results) ? "" : "a result is never set";
}

}  // namespace xtape::detail
