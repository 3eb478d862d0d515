#include "restarts.hpp"

#include <cmath>
#include <xtape/ops.hpp>

#include "stationarity.hpp"

namespace xtape::detail {

bool Restarts::is_steep(const Tensor& x, double value, const Tensor& gradient) const {
  const double gentle = 1000 * std::sqrt(monitor_.epsilon()) * std::abs(value);
  return any(monitor_.domain().is_free(x, -gradient) && abs(gradient * x) > gentle).item<bool>();
}

std::optional<Tensor> Restarts::lower_than(const Tensor& x, double value, double first_value) {
  const double rough = 10 * std::sqrt(monitor_.epsilon());
  const double trifle = (rough * std::abs(value)) + (monitor_.epsilon() * (first_value - value));
  // No valley passes so near to zero by chance.
  if (std::abs(value) <= trifle || x.size() > kMostForHessian) {
    return std::nullopt;
  }
  Tensor best = x;
  double least = value;
  const auto gains = [&](const Tensor& step) {
    const auto [there, found] = run_from(x + step);
    // A run that comes back may end a little lower by its rounding alone.
    const bool is_lower =
        found < least - (1e-4 * trifle) && any(abs(there - x) > 10 * rough * abs(x)).item<bool>();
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
  successes_ += least < value - trifle ? 1 : 0;
  return least < value - trifle ? std::optional(best) : std::nullopt;
}

std::pair<Tensor, double> Restarts::run_from(const Tensor& x) const {
  SolverOptions options = monitor_.options();
  options.max_iterations = 100;
  options.callback = nullptr;
  options.covariance = false;
  try {
    const Solution found = solver_(monitor_.in_users_form(monitor_.domain().nearest(x)), options);
    return {monitor_.flat(found.x), found.value};
  } catch (const NumericsError&) {
    return {x, std::nan("")};
  }
}

}  // namespace xtape::detail
