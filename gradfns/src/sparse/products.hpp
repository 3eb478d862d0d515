#pragma once

#include "entries.hpp"

namespace xtape::detail {

/// The sparse matrix with these values, times a dense matrix.
Tensor sparse_product(const kernels::MatrixPattern& pattern, const Tensor& values,
                      const Tensor& dense);

/// The entries of `left rightᵀ` that lie in the pattern.
Tensor sampled_product(const kernels::MatrixPattern& pattern, const Tensor& left,
                       const Tensor& right);

/// Checks that `a` is a matrix, and `b` a matrix or a vector.
kernels::MatrixPattern pattern_beside(const SparseTensor& a, const Tensor& b);

}  // namespace xtape::detail
