#include "restarts.hpp"

#include <cmath>
#include <xtape/ops.hpp>

#include "stationarity.hpp"

namespace xtape::detail {

bool Restarts::is_steep(const Tensor& x, double value, const Tensor& gradient) const {
  const double gentle = 1000 * std::sqrt(monitor_.epsilon()) * std::abs(value);
  return any(monitor_.domain().is_free(x, -gradient) && abs(gradient * x) > gentle).item<bool>();
}

std::optional<Tensor> Restarts::lower_than(const Tensor& x, double value, const Tensor& gradient,
                                           double first_value) {
  const double rough = 10 * std::sqrt(monitor_.epsilon());
  const double trifle = (rough * std::abs(value)) + (monitor_.epsilon() * (first_value - value));
  // No valley passes so near to zero by chance.
  if (std::abs(value) <= trifle || x.size() > kMostForHessian) {
    return std::nullopt;
  }
  Tensor best = x;
  double least = value;
  bool is_floor_uneven = false;
  const auto gains = [&](const Tensor& step) {
    const auto [there, found] = run_from(x + step);
    // A run that comes back may end a little lower by its rounding alone.
    const bool is_elsewhere = any(abs(there - x) > 10 * rough * abs(x)).item<bool>();
    const bool is_lower = is_elsewhere && found < least - (1e-4 * trifle);
    is_floor_uneven |=
        is_elsewhere && found > value + trifle && found < value + (std::abs(value) / 20);
    best = is_lower ? there : best;
    least = is_lower ? found : least;
    return is_lower;
  };
  const Tensor push = x * random_uniform(x.shape(), successes_, -1, 1);
  for (const double share : {1e-2, -1e-2, 1e-4, -1e-4}) {
    // Even a trifle shows which way the floor falls.
    for (Tensor step = share * push; least >= value - trifle && gains(step);) {
      step = 10 * (best - x);
    }
  }
  if (least < value - trifle) {
    is_lost_ = ++successes_ > kMostSuccesses;
    return best;
  }
  // Between walls this steep, runs stop wherever they reach the floor, and so prove nothing.
  is_lost_ = is_floor_uneven && rough * max(abs(gradient * x)).item() > std::abs(value) / 10;
  return std::nullopt;
}

std::pair<Tensor, double> Restarts::run_from(const Tensor& x) const {
  SolverOptions options = monitor_.options();
  options.max_iterations = 100;
  options.callback = nullptr;
  options.show_progress = false;
  options.covariance = false;
  try {
    const Solution found = solver_(monitor_.in_users_form(monitor_.domain().nearest(x)), options);
    return {monitor_.flat(found.x), found.value};
  } catch (const NumericsError&) {
    return {x, std::nan("")};
  }
}

}  // namespace xtape::detail
