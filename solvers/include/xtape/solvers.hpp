#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <xtape/derivatives.hpp>
#include <xtape/optimizers.hpp>

namespace xtape {

/// Why a solver stopped.
enum class Stop : std::uint8_t {
  converged,
  iteration_limit,
  no_progress,  ///< No step lowers the value, although the gradient says that one should.
  non_finite,   ///< The value or its derivatives are not finite at `x`.
  callback,
};

/// Prints the reason in words.
std::ostream& operator<<(std::ostream& out, Stop stop);

/// Where a solver stands.
struct Progress {
  Tensor x;
  double value = 0;  ///< For `least_squares`, the sum of the squared residuals.
  Index iterations = 0;
};

/// Options of the solvers.
struct SolverOptions {
  Index max_iterations = 2000;
  /// It has converged once a full step would change `x` by less than this fraction, or once
  /// rounding hides what the step would gain.
  double tolerance = 1e-10;
  /// Called after each iteration. Returning false stops the solver.
  std::function<bool(const Progress&)> callback = nullptr;
  /// Writes progress to `std::cerr`: on a terminal one line that updates, or else a short log.
  bool show_progress = false;
};

/// The best point that a solver found.
struct Solution : Progress {
  bool converged = false;
  Stop reason = Stop::iteration_limit;
};

/// The result of `least_squares`.
struct Fit : Solution {
  Tensor residuals;
  /// s² (JᵀJ)⁻¹, over the flattened `x`. It is infinite if the data do not determine `x`.
  Tensor covariance;
  /// The square roots of its diagonal, in the shape of `x`.
  Tensor standard_errors;
};

/// Minimises the sum of the squares of `residuals(x)`, by Levenberg–Marquardt with scaling.
Fit least_squares(const Function& residuals, const Tensor& start,
                  const SolverOptions& options = {});

/// Minimises a scalar `f(x)`, by L-BFGS with a strong Wolfe line search.
Solution minimize(const Function& f, const Tensor& start, const SolverOptions& options = {});

/// Minimises it by the steps of `optimizer`. A step that ends on a NaN is halved.
Solution minimize(const Function& f, const Tensor& start, Optimizer& optimizer,
                  const SolverOptions& options = {});

}  // namespace xtape
