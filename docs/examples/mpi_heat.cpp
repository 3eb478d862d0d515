// The adjoint of a 2-D heat simulation whose rows are split over the ranks.
//
//   ./run mpi 2 docs/examples/mpi_heat.cpp [cells [steps]]

#include <string>
#include <xtape/mpi.hpp>
#include <xtape/xtape.hpp>

namespace mpi = xtape::mpi;
using xt::all;
using xt::range;
using xtape::Tensor;

namespace {

/// The gradient, with respect to this rank's rows of the conductivity, of the heat at the end.
Tensor adjoint(const Tensor& conductivity, int steps, MPI_Comm ranks) {
  const int above = mpi::rank(ranks) > 0 ? mpi::rank(ranks) - 1 : MPI_PROC_NULL;
  const int below = mpi::rank(ranks) + 1 < mpi::size(ranks) ? mpi::rank(ranks) + 1 : MPI_PROC_NULL;
  const auto inner = range(1, -1);

  xtape::Tape tape;
  tape.watch(conductivity);
  Tensor u = pad(ones_like(conductivity), {{1, 1}, {1, 1}});
  for (int i = 0; i < steps; ++i) {
    // The outer rows are halos. At the edges of the plate, zeros arrive.
    u.at(0, all()) = mpi::send_recv(u(-2, all()), below, above, ranks);
    u.at(-1, all()) = mpi::send_recv(u(1, all()), above, below, ranks);
    u.at(inner, inner) += conductivity * (u(range(0, -2), inner) + u(range(2, u.shape(0)), inner) +
                                          u(inner, range(0, -2)) + u(inner, range(2, u.shape(1))) -
                                          4 * u(inner, inner));
  }
  return tape.gradient(sum(square(u(inner, inner))), conductivity);
}

/// The shortest of a few runs, in seconds.
double time_adjoint(const Tensor& conductivity, int steps, MPI_Comm ranks) {
  double best = 1e9;
  for (int run = 0; run < 5; ++run) {
    const double start = MPI_Wtime();
    adjoint(conductivity, steps, ranks);
    best = std::min(best, MPI_Wtime() - start);
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) {
  const mpi::Environment environment;
  const int cells = argc > 1 ? std::stoi(argv[1]) : 50;
  const int steps = argc > 2 ? std::stoi(argv[2]) : 30;
  const Tensor conductivity = xtape::random_uniform({cells, cells}, /*seed=*/1, 0.1, 0.2);
  const Tensor own_rows = mpi::scatter(conductivity);
  const Tensor gradient = mpi::all_gather(adjoint(own_rows, steps, MPI_COMM_WORLD));
  const double together = argc > 1 ? time_adjoint(own_rows, steps, MPI_COMM_WORLD) : 0;
  if (mpi::rank() != 0) {
    return 0;
  }
  const Tensor alone = adjoint(conductivity, steps, MPI_COMM_SELF);
  const Tensor error = norm(gradient - alone) / norm(alone);
  std::cout << mpi::size() << " ranks: the gradient differs from one process's by " << error
            << '\n';
  if (argc > 1) {
    std::cout << together << " s, a speed-up of "
              << time_adjoint(conductivity, steps, MPI_COMM_SELF) / together << '\n';
  }
  return error < 1e-12 ? 0 : 1;
}
