#pragma once

#include <xtape/ops/axes.hpp>
#include <xtape/tensor.hpp>

namespace xtape {

/// The sum. That of bools counts them, as int64.
Tensor sum(const Tensor& x, const Axes& axes = Axes::all(), bool keep_axes = false);
/// The mean. That of integers is float64.
Tensor mean(const Tensor& x, const Axes& axes = Axes::all(), bool keep_axes = false);
/// The product.
Tensor prod(const Tensor& x, const Axes& axes = Axes::all(), bool keep_axes = false);
/// The largest element, or NaN if there is one. Ties share the gradient evenly.
Tensor max(const Tensor& x, const Axes& axes = Axes::all(), bool keep_axes = false);
/// The smallest element, likewise.
Tensor min(const Tensor& x, const Axes& axes = Axes::all(), bool keep_axes = false);
/// The Euclidean norm, without overflow. Its gradient at zero is zero.
Tensor norm(const Tensor& x, const Axes& axes = Axes::all(), bool keep_axes = false);
/// Whether no element is zero.
Tensor all(const Tensor& x, const Axes& axes = Axes::all(), bool keep_axes = false);
/// Whether some element is not zero.
Tensor any(const Tensor& x, const Axes& axes = Axes::all(), bool keep_axes = false);

/// The int64 index of the first largest element along an axis.
Tensor argmax(const Tensor& x, Axis axis);
/// Its offset in the flattened tensor.
Tensor argmax(const Tensor& x);
/// The int64 index of the first smallest element along an axis.
Tensor argmin(const Tensor& x, Axis axis);
/// Its offset in the flattened tensor.
Tensor argmin(const Tensor& x);

/// Options of `cumsum`.
struct CumsumOptions {
  bool exclusive = false;  ///< Each sum leaves out its own element.
  bool reverse = false;    ///< The sums run from the last element.
};

/// Running sums along an axis.
Tensor cumsum(const Tensor& x, Axis axis = 0, CumsumOptions options = {});

}  // namespace xtape
