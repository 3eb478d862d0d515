#pragma once

#include <xtape/solvers.hpp>

// Minimisation under constraints, by Ipopt. Link the library xtape-ipopt for it; `./run` does that
// for a script. Nothing else in xtape includes this header.
namespace xtape {

/// lower ≤ function(x) ≤ upper, in each element. The bounds broadcast to the function's result, and
/// equal ones make an equality.
struct Constraints {
  Function function = nullptr;
  Tensor lower = detail::no_bound(-1);
  Tensor upper = detail::no_bound(1);
};

/// The result of `minimize_constrained`.
struct ConstrainedSolution : Solution {
  /// λ, in the shape of the constraints, such that ∇f + Jᵀλ = 0 away from the bounds on `x`.
  Tensor multipliers;
  double violation = 0;  ///< The largest, of any constraint.
};

/// A local minimum of a scalar `f(x)` under the constraints, with exact sparse first and second
/// derivatives. Those of a function that was compiled as `pure` are compiled too. A start outside
/// the options' bounds is moved onto them, and no function is called outside them.
ConstrainedSolution minimize_constrained(const Function& f, const Constraints& constraints,
                                         const Tensor& start, const SolverOptions& options = {});

}  // namespace xtape
