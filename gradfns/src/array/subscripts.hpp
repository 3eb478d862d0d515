#pragma once

#include <span>
#include <xtape/detail/subscript.hpp>
#include <xtape/kernels/views.hpp>
#include <xtape/ops/slices.hpp>

// From the ways in which users name a slice to a checked window.
namespace xtape::detail {

[[noreturn]] void fail_index(Index index, const Shape& shape, Index axis);

inline Index wrap_index(Index index, const Shape& shape, Index axis) {
  if (index < -shape[axis] || index >= shape[axis]) [[unlikely]] {
    fail_index(index, shape, axis);
  }
  return index < 0 ? index + shape[axis] : index;
}

kernels::Window window_of(const Shape& shape, std::span<const Subscript> subscripts);
kernels::Window window_of(const Shape& shape, const SliceSpec& spec);
kernels::Window window_of(const Shape& shape, const Dims& begin, const Dims& sizes);

}  // namespace xtape::detail
