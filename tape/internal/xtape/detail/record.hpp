#pragma once

#include <array>
#include <span>
#include <xtape/detail/entry.hpp>
#include <xtape/detail/op.hpp>
#include <xtape/kernels/loops.hpp>
#include <xtape/tensor.hpp>

namespace xtape::detail {

class Primitive;

/// One call of a primitive. It lies in the tape's arena, as does all that it points to.
struct Record {
  Op op;
  const Primitive* primitive;  ///< Null once the sweep has freed it and what it saved.
  Record* previous;
  std::span<const Slot> inputs;
  /// The inputs and then the outputs, of which those that no rule reads are left empty. It is null
  /// if none is read.
  Tensor* saved;
  Slot first_output;
  Slot output_count;

  /// For an elementwise op on real arrays: its slopes as fused loops, which a sweep that is not
  /// itself recorded runs in place of the primitive's rule.
  const kernels::RuleLoops* loops = nullptr;
  /// For each of its inputs, whether the shape is not the result's.
  std::array<bool, 2> is_broadcast{};

  /// A value that an elementwise slope reads, by the number of its bit in `rules::Slope::reads`.
  [[nodiscard]] const Tensor& read_by_slope(std::size_t bit) const {
    return saved[std::min(bit, inputs.size())];
  }
};

/// The values of a scalar op that ran under nested tapes or a tracer. Its flat entry has the
/// partials only as numbers; from these, a recorded sweep can compute them by ops that have
/// derivatives in turn.
struct ScalarCall {
  Slot slot;
  std::uint8_t row;
  DType dtype;
  std::array<double, 3> values;  ///< The operands, and the result.
  Tag untracked_id;              ///< Of an operand that has no slot. A tracer may know it.
};

}  // namespace xtape::detail
