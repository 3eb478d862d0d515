// A fit whose data are split over the ranks: ./run mpi 4 docs/examples/mpi_fit.cpp

#include <xtape/mpi.hpp>
#include <xtape/xtape.hpp>

namespace mpi = xtape::mpi;
using xtape::Tensor;

namespace {

Tensor misfit(const Tensor& w, const Tensor& t, const Tensor& y) {
  return sum(square(w(0) * exp(-w(1) * t) - y));
}

}  // namespace

int main() {
  const mpi::Environment environment;
  const Tensor t = xtape::linspace(0, 5, 1001);
  const Tensor y = 2 * exp(-0.5 * t) + xtape::random_normal(t.shape(), /*seed=*/1, 0, 0.01);
  const Tensor own_t = mpi::scatter(t);
  const Tensor own_y = mpi::scatter(y);

  Tensor w = {1.0, 1.0};
  const Tensor alone = xtape::grad([&](const Tensor& v) { return misfit(v, t, y); })(w);
  Tensor gradient_error;
  xtape::Adam adam({.learning_rate = 0.03});
  for (int step = 0; step < 300; ++step) {
    // Each rank's target is its own share of the loss, and the ranks' gradients add up.
    const Tensor gradient =
        mpi::all_reduce(xtape::grad([&](const Tensor& v) { return misfit(v, own_t, own_y); })(w));
    gradient_error = step == 0 ? norm(gradient - alone) / norm(alone) : gradient_error;
    adam.step(w, gradient);
  }
  if (mpi::rank() == 0) {
    std::cout << mpi::size() << " ranks found " << w
              << "; the gradient differs from one process's by " << gradient_error << '\n';
  }
  return gradient_error < 1e-12 && max(abs(w - Tensor{2.0, 0.5})) < 0.01 ? 0 : 1;
}
