#pragma once

#include <mpi.h>

#include <array>
#include <xtape/kernels/fail.hpp>

namespace xtape::mpi::detail {

/// Throws an Error unless an MPI call has succeeded.
inline void check(int status) {
  if (status != MPI_SUCCESS) {
    std::array<char, MPI_MAX_ERROR_STRING> message{};
    int length = 0;
    MPI_Error_string(status, message.data(), &length);
    kernels::fail<Error>(message.data());
  }
}

/// Calls `function(arguments..., communicator)`, and throws if it fails. MPI would abort, unless
/// told otherwise; the user's own calls keep the error handler that they had.
template <class F, class... Arguments>
void communicate(MPI_Comm communicator, const F& function, const Arguments&... arguments) {
  MPI_Errhandler users = MPI_ERRHANDLER_NULL;
  check(MPI_Comm_get_errhandler(communicator, &users));
  MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
  const int status = function(arguments..., communicator);
  MPI_Comm_set_errhandler(communicator, users);
  MPI_Errhandler_free(&users);
  check(status);
}

}  // namespace xtape::mpi::detail
