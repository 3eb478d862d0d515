// Samples a hierarchical model by Hamiltonian Monte Carlo, with a compiled trajectory, and checks
// the posterior against quadrature. Eight groups have effects around a common mean, with a common
// spread.

#include <iostream>
#include <xtape/core.hpp>

using xtape::Tensor;

namespace {

const Tensor kObserved = {2.8, 0.8, -0.3, 0.7, -0.1, 0.1, 1.8, 1.2};
const Tensor kErrors = {1.5, 1.0, 1.6, 1.1, 0.9, 1.1, 1.0, 1.8};

/// The parameters are the mean, the logarithm of the spread, and each group's standardised effect.
Tensor log_density(const Tensor& q) {
  const Tensor effects = q(0) + (exp(q(1)) * slice(q, {2}, {8}));
  return -(sum(square(q)) + sum(square((kObserved - effects) / kErrors))) / 2;
}

/// Leapfrog steps. It returns the end, and the logarithm of the chance to accept it.
std::pair<Tensor, Tensor> trajectory(const Tensor& start, const Tensor& momentum) {
  constexpr double kStep = 0.12;
  Tensor q = start;
  Tensor p = momentum;
  for (int i = 0; i < 12; ++i) {
    q += kStep / 2 * p;
    p += kStep * xtape::grad(log_density)(q);
    q += kStep / 2 * p;
  }
  return {q, log_density(q) - log_density(start) + ((dot(momentum, momentum) - dot(p, p)) / 2)};
}

/// The posterior means of the first two parameters. The effects integrate out in closed form.
Tensor exact_means() {
  const Tensor grid = xtape::linspace(-6, 6, 121);
  const Tensor points = reshape(
      xtape::pack({outer(grid, ones_like(grid)), outer(ones_like(grid), grid)}, -1), {-1, 2});
  const auto marginal = [](const Tensor& q) {
    const Tensor spread = square(kErrors) + exp(2 * q(1));
    return -(sum(square(q)) + sum(log(spread) + (square(kObserved - q(0)) / spread))) / 2;
  };
  return dot(softmax(xtape::vmap(marginal)(points)), points);
}

}  // namespace

int main() {
  constexpr int kDraws = 10'000;
  const auto propose = xtape::compile(trajectory);
  const Tensor momenta = xtape::random_normal({kDraws, 10}, 1);
  const Tensor thresholds = log(xtape::random_uniform({kDraws}, 2));
  Tensor q = xtape::zeros({10});
  Tensor total;
  for (int i = 0; i < kDraws; ++i) {
    const auto [end, log_chance] = propose(q, momenta(i));
    q = thresholds(i) < log_chance ? end : q;
    total += q;
  }
  const Tensor sampled = slice(total, {0}, {2}) / kDraws;
  std::cout << "sampled " << sampled << ", exact " << exact_means() << "; "
            << propose.stats().replays << " replays\n";
  return max(abs(sampled - exact_means())) < 0.04 && propose.stats().traces == 1 ? 0 : 1;
}
