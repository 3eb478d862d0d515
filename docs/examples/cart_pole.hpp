#pragma once

// The swing-up of a pole on a cart, by direct collocation with the trapezoidal rule.

#include <array>
#include <numbers>
#include <xtape/core.hpp>
#include <xtape/ipopt.hpp>

namespace cart_pole {

using xtape::Real;
using xtape::Tensor;

constexpr double kSeconds = 2;

/// The unknowns at one time are the cart's place, the pole's angle, the rates of both, and the
/// force.
inline std::array<Real, 4> rates(const Real* at) {
  constexpr double kCart = 1;
  constexpr double kPole = 0.3;
  constexpr double kLength = 0.5;
  constexpr double kGravity = 9.81;
  const Real sine = sin(at[1]);
  const Real cosine = cos(at[1]);
  const Real push = (at[4] + (kPole * sine * ((kLength * at[3] * at[3]) + (kGravity * cosine)))) /
                    (kCart + (kPole * sine * sine));
  return {at[2], at[3], push, -((push * cosine) + (kGravity * sine)) / kLength};
}

/// The rows of the solution are the times. The pole ends upright and at rest, a metre further on.
inline xtape::ConstrainedSolution swing_up(xtape::Index intervals) {
  const double step = kSeconds / static_cast<double>(intervals);
  const auto effort = [=](const Tensor& z) {
    const Tensor squares = square(slice(z, {0, 4}, {-1, 1}));
    return step * (sum(squares) - ((squares(0, 0) + squares(-1, 0)) / 2));
  };
  const auto defects = [=](const std::vector<Real>& z) {
    std::vector<Real> all;
    std::array<Real, 4> before = rates(z.data());
    for (std::size_t next = 5; next < z.size(); next += 5) {
      const std::array<Real, 4> after = rates(&z[next]);
      for (std::size_t k = 0; k < 4; ++k) {
        all.push_back(z[next + k] - z[next + k - 5] - (step / 2 * (before[k] + after[k])));
      }
      before = after;
    }
    return all;
  };

  const Tensor guess =
      outer(xtape::linspace(0, 1, intervals + 1), Tensor{1.0, std::numbers::pi, 0.0, 0.0, 0.0});
  Tensor upper = broadcast_to(Tensor{2.0, HUGE_VAL, HUGE_VAL, HUGE_VAL, 20.0}, guess.shape());
  Tensor lower = -upper;
  for (const int end : {0, -1}) {
    for (int k = 0; k < 4; ++k) {
      lower.at(end, k) = guess(end, k);
      upper.at(end, k) = guess(end, k);
    }
  }
  return xtape::minimize_constrained(
      xtape::compile(effort, xtape::pure),
      {.function = xtape::compile(defects, xtape::pure), .lower = 0.0, .upper = 0.0}, guess,
      {.lower = lower, .upper = upper});
}

}  // namespace cart_pole
