#pragma once

#include <optional>

#include "problem.hpp"

namespace xtape::detail {

/// For the option `compile`: the states of `later_states`, from machine code alone. Where that
/// cannot serve it gives nothing; for the stiff method or higher derivatives, it has then compiled
/// the problem's f.
std::optional<Tensor> run_compiled(OdeProblem& problem, const Tensor& start);

}  // namespace xtape::detail
