#pragma once

#include "../../../solvers/src/monitor.hpp"
#include "model.hpp"

namespace xtape::detail {

/// A problem in flat float64 vectors.
struct ConstrainedProblem {
  Monitor& monitor;
  Model objective;
  Model constraints;
  Tensor lower;  ///< Of the constraints.
  Tensor upper;
  KnownPattern of_jacobian{false};
  KnownPattern of_objective{true};
  KnownPattern of_constraints{true};

  /// Takes the patterns at a point into those that are known.
  void widen_patterns(const Tensor& x);
};

/// Where a run of Ipopt has ended.
struct Outcome {
  Tensor x;
  Tensor multipliers;
  double value = 0;
  double violation = 0;
  Stop reason = Stop::no_progress;
};

/// What counts as 1 for Ipopt.
struct Units {
  Tensor of_x;
  double of_objective = 1;
  Tensor of_constraints;
};

/// Runs Ipopt from a point. Whenever a pattern widens, it runs it again from where it stood.
/// `is_near` tells that an earlier run has ended there. The reason is Ipopt's own.
Outcome run_ipopt(ConstrainedProblem& problem, Tensor start, const Units& units, bool is_near);

}  // namespace xtape::detail
