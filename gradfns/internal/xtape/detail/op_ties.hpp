#pragma once

#include <xtape/detail/ties.hpp>

// The ties of ops on tensors. Call each while a tape records.
namespace xtape::detail {

/// For a row of the elementwise table that is about to run. A unary one has `a` for `b` too.
void note_irregular_points(std::size_t row, const Tensor& a, const Tensor& b);

/// For the result of an op such as `norm`, which has a kink where that is zero.
void note_zero_lengths(const Tensor& lengths);

/// For a comparison whose operands broadcast, and each of whose elements counts as one of scalars.
void note_comparisons(Formula relation, const Tensor& a, const Tensor& b, TiePlace place);

/// For a comparison in the user's code. Of arrays, only `==` and `!=` can be ties.
inline void note_users_comparison(Formula relation, const Tensor& a, const Tensor& b,
                                  TiePlace place) {
  if (relation < Formula::less || a.rank() + b.rank() == 0) {
    note_comparisons(relation, a, b, place);
  }
}

}  // namespace xtape::detail
