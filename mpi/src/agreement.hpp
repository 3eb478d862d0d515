#pragma once

#include <mpi.h>

#include <cstdint>
#include <optional>
#include <xtape/tensor.hpp>

#include "errors.hpp"

namespace xtape::mpi::detail {

/// What one rank is about to do, which all ranks must agree on.
struct Intent {
  const char* op;
  DType dtype = DType::float64;
  Shape shape{};  // NOLINT(readability-redundant-member-init): it lets a caller leave it out.
  std::int64_t root = 0;
  /// A hash of whatever else must be equal.
  std::uint64_t detail = 0;
  /// For a send and a receive, the ranks at their other ends.
  int destination = MPI_PROC_NULL;
  int source = MPI_PROC_NULL;
};

/// Throws on every rank unless all agree. It costs one reduction of 16 bytes.
void agree(const Intent& intent, MPI_Comm communicator);

/// Stirs `value` into a hash.
std::uint64_t mixed(std::uint64_t hash, std::int64_t value);

}  // namespace xtape::mpi::detail
