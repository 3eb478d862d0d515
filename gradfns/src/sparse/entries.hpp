#pragma once

#include <xtape/kernels/sparse.hpp>
#include <xtape/sparse_tensor.hpp>

#include "../checks.hpp"

namespace xtape::detail {

/// Indices as the sparse kernels take them, after checking that they are an integer matrix.
inline Array index_matrix(const Tensor& indices, const char* argument) {
  require_rank(indices, 2, argument);
  return integer_value(indices, argument);
}

/// The coordinates on the given axes, as a matrix of indices of their own.
inline Array coordinates_on(const SparseTensor& x, const Dims& axes) {
  const Tensor columns = std::vector<Index>(axes.begin(), axes.end());
  return kernels::take(value_of(x.indices()), {value_of(columns), 1, 2});
}

}  // namespace xtape::detail
