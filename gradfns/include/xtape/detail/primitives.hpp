#pragma once

#include <xtape/detail/call.hpp>
#include <xtape/kernels/rows.hpp>
#include <xtape/kernels/views.hpp>

// The differentiable moves of elements that array ops, their closures and the recording sink
// share. Their arguments are already checked. A form that takes a `Call` ends it.
namespace xtape::detail {

Tensor read_window(Call& call, const Tensor& x, const kernels::Window& window);
Tensor read_window(const Tensor& x, const kernels::Window& window);

/// Overwrites a window of `x` with `value`, broadcast; in place, if nothing else holds `x`.
void write_window(Tensor& x, const kernels::Window& window, Tensor value);
/// Adds to a window of `x`, likewise.
void add_window(Tensor& x, const kernels::Window& window, Tensor value);

Tensor take(Call& call, const Tensor& x, kernels::Rows rows);
Tensor take(const Tensor& x, kernels::Rows rows);

/// Zeros of `shape`, with `updates` added to the rows.
Tensor scatter(Call& call, const Tensor& updates, kernels::Rows rows, const Shape& shape);
/// Adds `updates` to rows of `x`; in place, if nothing else holds `x`.
Tensor add_rows(Tensor x, kernels::Rows rows, const Tensor& updates);

/// Sums over the axes along which `shape` was broadcast to that of `x`.
Tensor sum_to(const Tensor& x, const Shape& shape);

/// Swaps the last two axes.
Tensor swap_last_axes(const Tensor& x);

}  // namespace xtape::detail
