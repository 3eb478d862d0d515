#pragma once

#include "../checks.hpp"

namespace xtape::detail {

/// The value of `a`, after checking that it is a batch of real, square matrices.
inline Array square_matrices(const Tensor& a) {
  if (a.rank() < 2 || a.shape()[a.rank() - 2] != a.shape().back()) {
    fail<ShapeError>("a must hold square matrices in its last two axes, but has shape ", a.shape());
  }
  return real_value(a, "a");
}

}  // namespace xtape::detail
