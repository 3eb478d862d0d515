#include <algorithm>
#include <xtape/kernels/repeats.hpp>

#include "passes.hpp"

namespace xtape::detail::loops {
namespace {

/// Equal for operations that compute the same, even if only one is loose.
std::array<std::uint64_t, 4> key_of(const Operation& operation) {
  auto [a, b, c] = operation.fields;
  const bool commutes =
      operation.opcode == Opcode::add || operation.opcode == Opcode::equal ||
      (operation.opcode == Opcode::mul && operation.rigour != Rigour::zero_if_first);
  const std::uint64_t kind = (std::uint64_t{operation.function} << 16U) +
                             (static_cast<std::uint64_t>(operation.opcode) << 8U) +
                             static_cast<std::uint64_t>(std::max(operation.rigour, Rigour::loose));
  return {kind, commutes ? std::min(a, b) : a, commutes ? std::max(a, b) : b, c};
}

}  // namespace

void number_values(Nest& nest) {
  kernels::RepeatFinder finder(nest.size());
  Value next = 0;
  nest.filter([&](const Operation& operation, Value /*old*/, const auto& keep) {
    const std::array<std::uint64_t, 4> key = key_of(operation);
    const Value first = finder.first_like(
        next, operation.operands().empty() ? 0 : std::ranges::max(operation.operands()), key,
        [&](Value earlier) { return key_of(nest.code[earlier]) == key; });
    if (first == next) {
      ++next;
      return keep(operation);
    }
    nest.code[first].rigour = std::min(nest.code[first].rigour, operation.rigour);
    return first;
  });
}

}  // namespace xtape::detail::loops
