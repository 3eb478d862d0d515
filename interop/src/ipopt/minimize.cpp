#include <xtape/detail/pure_calls.hpp>
#include <xtape/ipopt.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops.hpp>

#include "../../../solvers/src/descent.hpp"
#include "run.hpp"

namespace xtape {
namespace {

using detail::Monitor;
using kernels::fail;

constexpr const char* kSolver = "minimize_constrained";

/// The start within its bounds. Where those are not fit for that, the monitor will say why.
Tensor within_bounds(const Tensor& start, const SolverOptions& options) {
  for (const Tensor* bound : {&options.lower, &options.upper}) {
    if (!is_real(start.dtype()) || is_complex(bound->dtype()) ||
        !kernels::broadcasts_to(bound->shape(), start.shape())) {
      return start;
    }
  }
  const NoGrad pause;
  // Rounding must not take it outside again.
  const Tensor inside = clip(cast<double>(start), options.lower, options.upper);
  const Tensor rounded = cast(inside, start.dtype());
  const Tensor nudge = abs(rounded) * detail::epsilon_of(start.dtype());
  return where(rounded < cast<double>(options.lower), rounded + nudge,
               where(rounded > cast<double>(options.upper), rounded - nudge, rounded));
}

/// A user's function from one flat vector to another, which must keep the shape of its result.
detail::Model model_of(const Function& f, const Monitor& monitor, const Tensor& start,
                       const char* what, Shape& shape) {
  const Function checked = [&f, &shape, what](const Tensor& x) {
    const Tensor y = f(x);
    if (!is_real(y.dtype())) {
      fail<TypeError>(kSolver, ": ", what, " must give float32 or float64, but gives ", y.dtype());
    }
    if (y.shape() != shape) {
      fail<ShapeError>(kSolver, ": ", what, " gives shape ", y.shape(), ", but gave ", shape);
    }
    return cast<double>(reshape(y, {y.size()}));
  };
  const bool is_pure = detail::is_pure_call(
      [&](const Tensor& x) {
        Tensor y = f(x);
        shape = y.shape();
        return y;
      },
      monitor.in_users_form(start));
  return {[checked, &monitor](const Tensor& x) { return checked(monitor.in_users_form(x)); },
          is_pure};
}

Tensor flat_bound(const Tensor& bound, const char* name, const Shape& shape) {
  if (is_complex(bound.dtype())) {
    fail<TypeError>(kSolver, ": the constraints' ", name, " must be real, but is ", bound.dtype());
  }
  if (!kernels::broadcasts_to(bound.shape(), shape)) {
    fail<ShapeError>(kSolver, ": the constraints' ", name, " has shape ", bound.shape(),
                     ", which does not broadcast to that of their function, ", shape);
  }
  return reshape(broadcast_to(cast<double>(bound) + 0, shape), {kernels::checked_size(shape)});
}

/// At a tie the derivatives may be those of a shortcut, and have stopped the run for no reason.
detail::Outcome across_any_tie(detail::ConstrainedProblem& problem, detail::Outcome found) {
  const detail::Domain& domain = problem.monitor.domain();
  const Function both = [&](const Tensor& x) {
    return concat({problem.objective.value(x), problem.constraints.value(x)});
  };
  if (found.reason == Stop::callback || found.reason == Stop::iteration_limit ||
      !detail::meets_tie(both, found.x)) {
    return found;
  }
  const Tensor step =
      1e-3 * where(found.x == 0, 1.0, found.x) * random_uniform(found.x.shape(), 1, 0.5, 1);
  for (const double side : {1, -1}) {
    detail::Outcome other = run_ipopt(problem, domain.nearest(found.x + (side * step)));
    if (other.reason == Stop::callback ||
        (other.reason == Stop::converged && found.reason != Stop::converged) ||
        (other.violation <= std::max(found.violation, 1e-8) &&
         other.value < found.value - (1e-8 * std::abs(found.value)))) {
      return other;
    }
  }
  return found;
}

}  // namespace

ConstrainedSolution minimize_constrained(const Function& f, const Constraints& constraints,
                                         const Tensor& start, const SolverOptions& options) {
  const Tensor first = within_bounds(start, options);
  Monitor monitor(kSolver, first, options);
  const Tensor x = monitor.flat(first);
  const Function none = [](const Tensor& /*x*/) { return zeros({0}); };
  Shape of_objective;
  Shape of_constraints;
  detail::ConstrainedProblem problem{
      .monitor = monitor,
      .objective = model_of(f, monitor, x, "the objective", of_objective),
      .constraints = model_of(constraints.function ? constraints.function : none, monitor, x,
                              "the constraints' function", of_constraints),
      .lower = flat_bound(constraints.lower, "lower", of_constraints),
      .upper = flat_bound(constraints.upper, "upper", of_constraints)};
  if (kernels::checked_size(of_objective) != 1) {
    fail<ShapeError>(kSolver, ": the objective must give one element, but gives shape ",
                     of_objective);
  }
  if (const Tensor is_empty = logical_not(problem.lower <= problem.upper); any(is_empty)) {
    const auto i = argmax(is_empty).item<Index>();
    fail<ShapeError>(kSolver, ": constraint ", kernels::unravel(i, of_constraints),
                     " has the bounds [", problem.lower(i), ", ", problem.upper(i),
                     "], which hold no number");
  }
  const detail::Outcome found = across_any_tie(problem, run_ipopt(problem, x));
  ConstrainedSolution solution;
  solution.multipliers = cast(reshape(found.multipliers, of_constraints), start.dtype());
  solution.violation = found.violation;
  monitor.finish(solution, found.x, found.value, found.reason);
  monitor.mark(solution.multipliers);
  return solution;
}

}  // namespace xtape
