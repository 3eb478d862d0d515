#pragma once

#include <xtape/kernels/views.hpp>
#include <xtape/ops/pads.hpp>

// The geometry that the padding ops and the block ops share. All of it checks its arguments.
namespace xtape::detail {

/// `shape` with the paddings added.
Shape padded_shape(const Shape& shape, const Paddings& paddings);

/// What is left of `padded` within the paddings.
kernels::Window interior_of(const Shape& padded, const Paddings& paddings);

}  // namespace xtape::detail
