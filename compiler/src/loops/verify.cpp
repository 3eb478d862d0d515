#include <algorithm>
#include <xtape/kernels/fail.hpp>

#include "evaluate.hpp"

namespace xtape::detail::loops {
namespace {

bool is_mask(const Operation& operation) {
  return operation.opcode == Opcode::constant
             ? bits_of(operation.number()) == 0 || bits_of(operation.number()) == kAllBits
             : (operation.opcode >= Opcode::equal && operation.opcode <= Opcode::either) ||
                   is_choice(operation.opcode);
}

const char* fault_of(const Nest& nest, Value v) {
  const Operation& operation = nest.code[v];
  const std::span<const Value> operands = operation.operands();
  if (std::ranges::any_of(operands, [v](Value operand) { return operand >= v; })) {
    return "reads a value that is not yet set";
  }
  const std::size_t masks = operation.opcode == Opcode::either ? 2
                            : is_choice(operation.opcode)      ? 1
                                                               : 0;
  if (!std::ranges::all_of(operands.first(masks), [&](Value m) { return is_mask(nest.code[m]); })) {
    return "takes a number for a mask";
  }
  if (operation.rigour > Rigour::loose && !has_product(operation.opcode)) {
    return "has a zero test, but no product";
  }
  if (!is_call(operation.opcode)) {
    return nullptr;
  }
  if (operation.function >= nest.functions.size()) {
    return "calls no function";
  }
  const Function& function = nest.functions[operation.function];
  const bool fits = operation.opcode == Opcode::call3
                        ? function.ternary != nullptr
                        : function.binary != nullptr || function.loop != nullptr;
  return fits ? nullptr : "calls a function of another arity";
}

}  // namespace

std::string verify(const Nest& nest) {
  for (Value v = 0; v < nest.size(); ++v) {
    if (const char* fault = fault_of(nest, v)) {
      return kernels::text('%', v, ' ', fault);
    }
  }
  return std::ranges::all_of(nest.results, [&](Value v) { return v < nest.size(); })
             ? ""
             : "a result is never set";
}

}  // namespace xtape::detail::loops
