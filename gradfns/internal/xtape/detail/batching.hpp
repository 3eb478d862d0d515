#pragma once

#include <xtape/detail/primitive.hpp>
#include <xtape/kernels/views.hpp>
#include <xtape/ops/layout.hpp>

// What `batch` rules share.
namespace xtape::detail {

/// A shape, with the axis of the examples.
inline Shape batched(const Batch& batch, const Shape& shape) {
  return kernels::joined({batch.count}, shape);
}

/// A window of each example.
inline kernels::Window batched(const Batch& batch, const kernels::Window& window) {
  return {kernels::joined({0}, window.start), kernels::joined({1}, window.step),
          batched(batch, window.count), batched(batch, window.shape)};
}

/// The same axes of each example. None is negative.
inline Dims behind_batch(Dims axes) {
  for (Index& axis : axes) {
    ++axis;
  }
  return axes;
}

/// Takes an input, and gives it the axis of the examples if it lacks that.
inline Tensor take_spread(const Batch& batch, std::size_t input) {
  Tensor& x = batch.inputs[input];
  return batch.varies[input] != 0 ? std::move(x) : broadcast_to(x, batched(batch, x.shape()));
}

/// Takes an input, in a shape that broadcasts against a batch of examples of `rank`.
inline Tensor take_aligned(const Batch& batch, std::size_t input, Index rank) {
  Tensor& x = batch.inputs[input];
  const Index missing = batch.varies[input] != 0 ? rank + 1 - x.rank() : 0;
  return missing <= 0 ? std::move(x)
                      : reshape(x, kernels::spliced(x.shape(), 1, 1, Dims::filled(missing, 1)));
}

}  // namespace xtape::detail
