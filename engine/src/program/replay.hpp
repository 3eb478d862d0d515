#pragma once

#include "program.hpp"

namespace xtape::detail {

/// What a replay by ops has found.
struct Replayed {
  std::vector<Tensor> results;
  /// The positions of the examples for which the guards held, and which the results are of.
  std::vector<Index> served;
};

/// Runs a program by ops, so that tapes and tracers follow it. `count` is the extent of the first
/// axis that each argument and result has for the examples; without it they have no such axis.
Replayed replay_by_ops(const Program& program, std::span<const Tensor> arguments,
                       std::optional<Index> count);

}  // namespace xtape::detail
