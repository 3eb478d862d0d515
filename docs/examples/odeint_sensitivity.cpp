// Differentiates an adaptive run of Boost.Odeint, through code that knows nothing of xtape.

#include <iostream>
#include <xtape/core.hpp>

#include "predator_prey.hpp"

using xtape::Real;
using xtape::Tensor;

int main() {
  const Tensor rates = {1.1, 0.4, 0.1, 0.4};
  const Tensor adaptive =
      xtape::jacobian([](const std::vector<Real>& r) { return populations(r); })(rates);
  const Tensor fixed =
      xtape::jacobian([](const std::vector<Real>& r) { return populations(r, 1000); })(rates);
  std::cout << "how the populations change with the rates:\n" << adaptive << '\n';
  return max(abs(adaptive - fixed)) < 1e-6 ? 0 : 1;
}
