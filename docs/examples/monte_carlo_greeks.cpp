// The price of a European call and its greeks from one sweep, beside Black and Scholes's formulas.

#include <array>
#include <format>
#include <numbers>
#include <xtape/xtape.hpp>

using xtape::Real;
using xtape::Tensor;

namespace {

constexpr double kSpot = 100;
constexpr double kStrike = 105;
constexpr double kVolatility = 0.2;
constexpr double kRate = 0.03;
constexpr double kYears = 1.5;

/// The price, delta, vega, rho and theta, from one batch of paths. The threads share the paths, and
/// the tape keeps only their gradient.
Tensor simulate(int seed) {
  constexpr int kPaths = 20'000;
  const Tensor shocks = xtape::random_normal({kPaths}, seed);
  const auto price = [&](const Real& spot, const Real& volatility, const Real& rate,
                         const Real& years) {
    const Real drift = (rate - (volatility * volatility / 2)) * years;
    const Real spread = volatility * sqrt(years);
    const Real payoffs = xtape::parallel_sum(kPaths, [&](xtape::Index path) {
      return fmax((spot * exp(drift + (spread * shocks(path).item()))) - kStrike, 0);
    });
    return exp(-rate * years) * payoffs / kPaths;
  };
  const auto [value, greeks] = xtape::value_and_grad(price)(kSpot, kVolatility, kRate, kYears);
  return xtape::pack({value, greeks[0], greeks[1], greeks[2], -greeks[3]});
}

Tensor black_scholes() {
  const auto normal = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  const double spread = kVolatility * std::sqrt(kYears);
  const double d1 = (std::log(kSpot / kStrike) + kRate * kYears) / spread + spread / 2;
  const double density = std::exp(-d1 * d1 / 2) / std::sqrt(2 * std::numbers::pi);
  const double paid = kStrike * std::exp(-kRate * kYears) * normal(d1 - spread);
  return {kSpot * normal(d1) - paid, normal(d1), kSpot * density * std::sqrt(kYears), kYears * paid,
          -kSpot * density * spread / (2 * kYears) - kRate * paid};
}

}  // namespace

int main() {
  constexpr int kBatches = 40;
  Tensor batches = xtape::zeros({kBatches, 5});
  for (int i = 0; i < kBatches; ++i) {
    batches.at(i) = simulate(i);
  }
  const Tensor estimate = mean(batches, 0);
  const Tensor error = norm(batches - estimate, 0) / std::sqrt(kBatches * (kBatches - 1));
  const Tensor exact = black_scholes();
  for (int i = 0; const char* name : {"price", "delta", "vega", "rho", "theta"}) {
    std::cout << std::format("{:6}{:9.4f} ± {:.4f}   exact {:9.4f}\n", name, estimate(i).item(),
                             error(i).item(), exact(i).item());
    ++i;
  }
  return all(abs(estimate - exact) < 3 * error) ? 0 : 1;
}
