#pragma once

#include <cstdint>

namespace xtape::detail {

/// What a primitive computes for each element, in terms that a compiler can reason about.
enum class Formula : std::uint8_t {
  // These start as `kernels::Comparison` does.
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  row,       ///< A row of the elementwise table.
  convert,   ///< Its input, in the result's dtype.
  choose,    ///< Its second input where its first holds, and otherwise its third.
  function,  ///< A plain function of its first and last inputs.
  ternary,   ///< A plain function of its last three inputs.
  none,
};

/// A row of the elementwise table, applied to real scalars of one dtype.
struct ScalarOp {
  std::uint8_t row = 0;
  /// In `Real` code every slope is a gate.
  bool is_real_code : 1 = false;
  /// Whether it is a part of a slope or of the chain rule, and so need only be right to rounding.
  bool is_derivative : 1 = false;
};

}  // namespace xtape::detail
