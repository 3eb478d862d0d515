#pragma once

#include <xtape/tensor.hpp>

namespace xtape {

/// Options of `matmul`.
struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// The products of the matrices in the last two axes; the axes before them broadcast.
/// A vector stands for a row on the left and for a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b, MatmulOptions options = {});

/// The product of two vectors or matrices, without conjugation.
Tensor dot(const Tensor& a, const Tensor& b);

/// The matrix of the products of two vectors' elements.
Tensor outer(const Tensor& a, const Tensor& b);

/// Adds the vector `bias` along the last axis of `x`.
Tensor bias_add(const Tensor& x, const Tensor& bias);

}  // namespace xtape
