#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>
#include <xtape/operand.hpp>

namespace xtape {

/// The method of `solve_ode`.
enum class Ode : std::uint8_t {
  nonstiff,  ///< Dormand and Prince's explicit pair, of orders 5 and 4.
  stiff,     ///< Radau IIA, of order 5, on the Jacobian of `f`; a sparse one, where that pays.
};

/// Options of `solve_ode`.
struct OdeOptions {
  Ode method = Ode::nonstiff;
  /// Each step's error stays within `atol + rtol |y|`; and while a tape records, that of its
  /// derivatives too.
  double rtol = 1e-8;
  double atol = 1e-10;
  Index max_steps = 1'000'000;
};

namespace detail {

/// The right-hand side of an equation: on tensors, and also on `Real`s if that is how it was
/// written.
struct OdeSystem {
  std::function<std::vector<Real>(double, const std::vector<Real>&)> of_reals;
  std::function<Tensor(const Tensor&, const Tensor&)> of_tensors;
};

/// Calls `f` with the time as whichever of these it takes.
template <class F, class Time, class State>
decltype(auto) call_at(F& f, const Time& t, const State& y) {
  if constexpr (std::invocable<F&, const Time&, const State&>) {
    return f(t, y);
  } else if constexpr (std::same_as<Time, Real>) {
    return f(t.value(), y);
  } else {
    return f(t.item(), y);
  }
}

Tensor integrate(const OdeSystem& system, const Tensor& y0, const Tensor& times,
                 const OdeOptions& options);

}  // namespace detail

/// The solution of y′ = f(t, y) from `y0` at `times(0)`, at each of `times`, packed along a new
/// first axis. `times` is a vector that never turns back. `f` takes and gives either tensors, or a
/// `Real` time and a `std::vector<Real>`, which is quicker for a few equations; the time may be a
/// `double`.
///
/// It is differentiable in `y0`, `times` and what `f` captures. A long run is checkpointed, so if
/// `f` branches, what it captures must outlive the sweep. A blow-up or too many steps throw
/// NumericsError.
template <class F>
Tensor solve_ode(F f, Operand y0, Operand times, const OdeOptions& options = {}) {
  const auto shared = std::make_shared<F>(std::move(f));
  detail::OdeSystem system;
  if constexpr (std::invocable<F&, const Tensor&, const Tensor&> ||
                std::invocable<F&, double, const Tensor&>) {
    system.of_tensors = [shared](const Tensor& t, const Tensor& y) -> Tensor {
      return detail::call_at(*shared, t, y);
    };
  } else {
    system.of_reals = [shared](double t, const std::vector<Real>& y) -> std::vector<Real> {
      return detail::call_at(*shared, Real(t), y);
    };
    system.of_tensors = [shared](const Tensor& t, const Tensor& y) -> Tensor {
      return detail::call_at(*shared, Real(t), reals(y));
    };
  }
  return detail::integrate(system, *y0, *times, options);
}

}  // namespace xtape
