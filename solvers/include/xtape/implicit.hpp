#pragma once

#include <xtape/derivatives.hpp>

// Solutions of equations, differentiable to any order with respect to the tracked tensors that the
// function captures. The iterations are not recorded. Both form the dense Jacobian, and so take at
// most 4096 real unknowns; both throw NumericsError if they find no isolated solution.
namespace xtape {

/// The x near `guess` at which `residual(x)`, of the same size, is zero, by Newton's method.
/// `guess` may be the answer of another solver.
Tensor find_root(const Function& residual, const Tensor& guess);

/// The x with `map(x) == x` that iterating `map` from `guess` approaches.
Tensor fixed_point(const Function& map, const Tensor& guess);

}  // namespace xtape
