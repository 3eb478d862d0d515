#include "passes.hpp"

namespace xtape::detail::loops {

void prune(Nest& nest) {
  std::vector<std::uint8_t> is_needed(nest.size());
  for (const Value result : nest.results) {
    is_needed[result] = 1;
  }
  for (Value v = nest.size(); v-- > 0;) {
    for (const Value operand : nest.code[v].operands()) {
      is_needed[operand] |= is_needed[v];
    }
  }
  nest.filter([&](const Operation& operation, Value old, const auto& keep) {
    return is_needed[old] != 0 ? keep(operation) : kNoValue;
  });
}

}  // namespace xtape::detail::loops
