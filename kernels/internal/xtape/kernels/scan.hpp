#pragma once

#include <xtape/kernels/array.hpp>

// Kernels that visit elements in order.
namespace xtape::kernels {

/// Running sums along one axis. If `exclusive`, each leaves out its own element.
Array cumsum(const Array& x, Index axis, bool exclusive);

/// The index of the first largest or smallest element along a non-empty axis. NaN wins.
Array arg_extreme(const Array& x, Index axis, bool largest);

/// The row-major offset of the first NaN or infinity, or -1.
Index find_non_finite(const Array& x);

}  // namespace xtape::kernels
