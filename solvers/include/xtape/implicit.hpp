#pragma once

#include <xtape/derivatives.hpp>

// Solutions of equations, differentiable to any order with respect to the tracked tensors that the
// function captures. The iterations are not recorded, and the function need not outlive the call.
// Each throws NumericsError if it finds no solution.
namespace xtape {

/// The x near `guess` at which `residual(x)`, of the same size, is zero to rounding, by Newton's
/// method; with a sparse Jacobian, if it is large and sparse. `guess` may be the answer of another
/// solver. Where the Jacobian is singular at the root, the derivative throws NumericsError.
Tensor find_root(const Function& residual, const Tensor& guess);

/// The x with `map(x) == x` that iterating `map` from `guess` approaches.
Tensor fixed_point(const Function& map, const Tensor& guess);

/// Options of `iterative_solve`.
struct IterativeOptions {
  /// A linear map that is roughly the inverse.
  Function preconditioner = nullptr;
  /// The norm of the residual, relative to that of `b`, at which it stops. It is at least 100 times
  /// the precision of `b`.
  double tolerance = 1e-12;
  Index max_iterations = 10'000;
};

/// The x, in the shape of a real `b`, with `linear_map(x) == b`. It takes conjugate gradients if
/// the map is symmetric and positive, and otherwise restarted GMRES.
Tensor iterative_solve(const Function& linear_map, Operand b, const IterativeOptions& options = {});

}  // namespace xtape
