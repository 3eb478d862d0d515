#pragma once

#include <xtape/detail/tape_storage.hpp>

// The chain rule through a flat entry, which is the same in both directions.
namespace xtape::detail {

/// An adjoint or a tangent, times the partial for one operand.
inline double through_flat(const Entry& entry, std::size_t operand, double factor) {
  return kernels::rules::chain(factor, entry.partials[operand], entry.is_gate(operand));
}

/// The same in ops, which have derivatives in turn.
Tensor through_flat(const TapeStorage& storage, Slot slot, std::size_t operand, Tensor factor);

}  // namespace xtape::detail
