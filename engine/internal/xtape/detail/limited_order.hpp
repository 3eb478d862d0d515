#pragma once

#include <xtape/tensor.hpp>

namespace xtape::detail {

/// A zero to add to a result whose derivatives in `x` are right only up to an order. Its own are
/// zero up to there, and the next throws TapeError with `reason`. It is a float32 scalar, and so
/// widens nothing.
Tensor refuse_beyond(int order, const Tensor& x, const char* reason);

}  // namespace xtape::detail
