#include <exception>
#include <iostream>
#include <xtape/kernels/fail.hpp>
#include <xtape/mpi.hpp>

#include "errors.hpp"

namespace xtape::mpi {
namespace {

/// It stays true once MPI has ended.
bool has_started() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

void require_usable(MPI_Comm communicator) {
  int ended = 0;
  MPI_Finalized(&ended);
  if (!has_started() || ended != 0) {
    kernels::fail<Error>("MPI is not running; make an xtape::mpi::Environment first");
  }
  if (communicator == MPI_COMM_NULL) {
    kernels::fail<Error>("the communicator is MPI_COMM_NULL");
  }
}

}  // namespace

Environment::Environment() : exceptions_(std::uncaught_exceptions()) {
  if (has_started()) {
    kernels::fail<Error>("mpi::Environment: MPI was started before, and can start only once");
  }
  int provided = 0;
  detail::check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
}

Environment::~Environment() {
  if (std::uncaught_exceptions() > exceptions_) {
    std::cerr << "xtape::mpi: an exception has left one rank; aborting all\n";
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}

int rank(MPI_Comm communicator) {
  require_usable(communicator);
  int number = 0;
  detail::check(MPI_Comm_rank(communicator, &number));
  return number;
}

int size(MPI_Comm communicator) {
  require_usable(communicator);
  int count = 0;
  detail::check(MPI_Comm_size(communicator, &count));
  return count;
}

}  // namespace xtape::mpi
