// Finds a ball's drag and its bounciness from the times at which it is heard to hit the floor.

#include <iostream>
#include <xtape/core.hpp>

using xtape::Real;
using xtape::Tensor;

namespace {

/// The state is the height and the speed. Each flight is smooth, and ends at an event.
Tensor times_of_bounces(const Tensor& parameters) {
  const Real drag(parameters(0));
  const auto flight = [&](const Real& /*t*/, const std::vector<Real>& y) {
    return std::vector{y[1], -9.81 - (drag * y[1] * abs(y[1]))};
  };
  const auto height = [](const Real& /*t*/, const std::vector<Real>& y) { return y[0]; };

  std::vector<Tensor> times;
  Tensor now = 0.0;
  Tensor state = {2.0, 0.0};
  while (times.size() < 6) {
    const xtape::EventResult hit =
        xtape::solve_to_event(flight, height, state, xtape::pack({now, now + 10}));
    now = times.emplace_back(hit.time);
    state = xtape::pack({0.0, -parameters(1) * hit.state(1)});
  }
  return xtape::pack(times);
}

}  // namespace

int main() {
  const Tensor truth = {0.08, 0.85};
  const Tensor heard = times_of_bounces(truth) + xtape::random_normal({6}, 1, 0, 0.001);

  const xtape::Fit fit =
      xtape::least_squares([&](const Tensor& p) { return times_of_bounces(p) - heard; }, {0.0, 0.5},
                           {.lower = Tensor{0.0, 0.1}, .upper = 1.0});
  std::cout << fit.reason << ": drag and bounciness are " << fit.x << " ± " << fit.standard_errors
            << '\n';
  return fit.converged && all(abs(fit.x - truth) < 0.01) ? 0 : 1;
}
