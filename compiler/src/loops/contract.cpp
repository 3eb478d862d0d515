#include <algorithm>

#include "passes.hpp"

namespace xtape::detail::loops {

void contract(Nest& nest, Products products) {
  std::vector<std::uint8_t> uses(nest.size());
  const auto count = [&](std::span<const Value> values) {
    for (const Value v : values) {
      uses[v] = uses[v] == 0 ? 1 : 2;
    }
  };
  for (const Operation& operation : nest.code) {
    count(operation.operands());
  }
  count(nest.results);
  const auto may_move = [&](Value v) {
    return nest.code[v].opcode == Opcode::mul && uses[v] == 1 &&
           (nest.code[v].rigour != Rigour::exact || products == Products::all);
  };
  for (Operation& sum : nest.code) {
    const auto [a, b, unused] = sum.fields;
    if ((sum.opcode != Opcode::add && sum.opcode != Opcode::sub) ||
        (!may_move(a) && !may_move(b))) {
      continue;
    }
    // Of two products, the later keeps its operands alive for less time.
    const bool is_second = may_move(b) && (!may_move(a) || b > a);
    const Opcode opcode = sum.opcode == Opcode::add ? Opcode::mul_add
                          : is_second               ? Opcode::sub_mul
                                                    : Opcode::mul_sub;
    sum = nest.code[is_second ? b : a];
    sum.opcode = opcode;
    sum.fields[2] = is_second ? a : b;
  }
  prune(nest);
}

}  // namespace xtape::detail::loops
