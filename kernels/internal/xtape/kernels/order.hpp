#pragma once

#include <xtape/kernels/array.hpp>

// The elements are not complex. NaN comes after every number, and equal ones keep their order.
namespace xtape::kernels {

/// Along the last axis, the int64 indices of the first `count` elements in order.
Array sorted_indices(const Array& x, Index count, bool is_descending);

/// Whether a vector neither descends nor holds NaN. Only the first call for an array reads it all.
bool is_ascending(const Array& x);

/// For each of `values`, how many elements of a sorted vector of their dtype come before it; or if
/// `is_right`, do not come after it.
Array search_sorted(const Array& sorted, const Array& values, bool is_right);

}  // namespace xtape::kernels
