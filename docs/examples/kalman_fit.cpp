// Finds how noisy a track and its sensor are, by maximising a Kalman filter's likelihood. The
// filter is a scan, so compiling it takes no longer for a long track than for a short one.

#include <iostream>
#include <xtape/core.hpp>

using xtape::Tensor;

int main() {
  // The state is a position and a velocity, of which only the position is seen.
  const Tensor move = {{1.0, 0.1}, {0.0, 1.0}};
  const Tensor truth = {0.2, 0.5};  // The size of each kick to the velocity, and of each error.
  const auto drift = [&](const Tensor& state, const Tensor& noise) {
    const Tensor next = matmul(move, state) + (Tensor{0.0, 1.0} * truth(0) * noise(0));
    return std::pair(next, next(0) + (truth(1) * noise(1)));
  };
  const Tensor seen =
      xtape::scan(drift, xtape::zeros({2}), xtape::random_normal({5000, 2}, 1)).second;

  const auto surprise = [=](const Tensor& log_sizes) {
    const Tensor variances = exp(2 * log_sizes);
    const Tensor kicks = diag(Tensor{0.0, 1.0} * variances(0));
    const auto filter = [=](const std::pair<Tensor, Tensor>& belief, const Tensor& position) {
      const Tensor state = matmul(move, belief.first);
      const Tensor spread = matmul(matmul(move, belief.second), transpose(move)) + kicks;
      const Tensor miss = position - state(0);
      const Tensor variance = spread(0, 0) + variances(1);
      const Tensor gain = spread(0) / variance;
      return std::pair(
          std::pair(state + (gain * miss), spread - (expand_dims(gain, 1) * spread(0))),
          0.5 * (log(variance) + (square(miss) / variance)));
    };
    return mean(xtape::scan(filter, std::pair(xtape::zeros({2}), xtape::eye(2)), seen).second);
  };

  // Each of Newton's steps is one call of machine code. The added diagonal keeps the first ones
  // short.
  const auto newton = xtape::compile([=](const Tensor& x) {
    return solve(xtape::hessian(surprise)(x) + (0.05 * xtape::eye(2)), xtape::grad(surprise)(x));
  });
  Tensor log_sizes = xtape::zeros({2});
  for (int i = 0; i < 30; ++i) {
    log_sizes -= clip(newton(log_sizes), -0.5, 0.5);
  }
  std::cout << "found " << exp(log_sizes) << "\ntruth " << truth << '\n'
            << newton.stats().replays << " replays\n";
  return all(abs((exp(log_sizes) / truth) - 1) < 0.1) && newton.stats().replays == 29 ? 0 : 1;
}
