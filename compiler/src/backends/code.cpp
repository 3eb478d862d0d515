#include "code.hpp"

namespace xtape::detail::loops {

std::vector<Slot> Layout::place_leaves(const Nest& nest) {
  std::vector<Slot> slots(nest.size(), kNoSlot);
  for (Value v = 0; v < nest.size(); ++v) {
    if (nest.code[v].opcode != Opcode::input) {
      continue;
    }
    const auto [array, offset, unused] = nest.code[v].fields;
    if (reads.empty() || reads.back().array != array ||
        reads.back().offset + reads.back().count != offset) {
      reads.push_back({array, offset, size, 0});
    }
    ++reads.back().count;
    slots[v] = size++;
  }
  for (Value v = 0; v < nest.size(); ++v) {
    if (nest.code[v].opcode == Opcode::constant) {
      slots[v] = size++;
      constants.emplace_back(slots[v], nest.code[v].number());
    }
  }
  return slots;
}

}  // namespace xtape::detail::loops
