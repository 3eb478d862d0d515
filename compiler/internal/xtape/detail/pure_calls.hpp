#pragma once

#include <xtape/derivatives.hpp>

namespace xtape::detail {

/// Calls `f`, and tells whether it only hands `x` to a function that was compiled as pure. If so,
/// its derivatives may be compiled too.
bool is_pure_call(const Function& f, const Tensor& x);

}  // namespace xtape::detail
