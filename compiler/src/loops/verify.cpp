#include <algorithm>
#include <xtape/kernels/fail.hpp>

#include "evaluate.hpp"
#include "loop_nest.hpp"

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
                        ? function.ternary != nullptr || function.adds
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

std::string verify(const LoopNest& nest, std::span<const Index> sizes) {
  const auto stays_inside = [&](const Access& access) {
    if (access.array >= sizes.size() || access.strides.size() != nest.extents.size() ||
        (access.row && *access.row >= nest.rows.size())) {
      return false;
    }
    Index lowest = access.offset;
    Index highest = access.offset;
    for (std::size_t axis = 0; axis < nest.extents.size(); ++axis) {
      (access.strides[axis] < 0 ? lowest : highest) +=
          access.strides[axis] * (nest.extents[axis] - 1);
    }
    return lowest >= 0 && highest < sizes[access.array];
  };
  if (!std::ranges::all_of(nest.rows, stays_inside) ||
      !std::ranges::all_of(nest.reads, stays_inside) ||
      !std::ranges::all_of(nest.writes, stays_inside, &LoopNest::Write::to)) {
    return "an access leaves its array";
  }
  const auto has_no_read = [&](const Operation& operation) {
    return operation.opcode == Opcode::input && operation.fields[0] >= nest.reads.size();
  };
  return nest.body.results.size() != nest.writes.size() ||
                 std::ranges::any_of(nest.body.code, has_no_read)
             ? "the body does not fit the accesses"
             : verify(nest.body);
}

}  // namespace xtape::detail::loops
