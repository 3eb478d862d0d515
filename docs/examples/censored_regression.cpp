// Fits a line to readings from a sensor that shows nothing below zero, by maximum likelihood. Least
// squares takes those zeros at their word, and gets the slope wrong.

#include <iostream>
#include <xtape/core.hpp>

using xtape::Tensor;

int main() {
  const Tensor truth = {-0.5, 2.0, 0.7};  // The offset, the slope, and the size of the errors.
  const Tensor x = xtape::linspace(-2, 2, 2000);
  const Tensor seen =
      relu(truth(0) + (truth(1) * x) + (truth(2) * xtape::random_normal({2000}, 1)));

  // A zero says only that the reading was below it. From a poor start that is all but impossible,
  // and `log(ndtr(z))` would be infinite.
  const auto surprise = [&](const Tensor& p) {
    const Tensor z = (seen - p(0) - (p(1) * x)) / p(2);
    return sum(where(seen > 0, (square(z) / 2) + log(p(2)), -log_ndtr(z)));
  };
  const xtape::Solution best =
      xtape::minimize(surprise, {50.0, 0.0, 1.0}, {.lower = {-HUGE_VAL, -HUGE_VAL, 1e-3}});
  const Tensor errors = sqrt(diag_part(inverse(xtape::hessian(surprise)(best.x))));
  const Tensor naive = lstsq(xtape::pack({ones_like(x), x}, 1), seen);

  std::cout << "found         " << best.x << " ± " << errors << "\ntruth         " << truth
            << "\nleast squares " << naive << '\n';
  return best.converged && all(abs(best.x - truth) < 3 * errors) ? 0 : 1;
}
