#pragma once

#include <vector>

#include "plan.hpp"

namespace xtape::detail {

/// For each slot of a plan, from its floor: the first scalar that was computed in the same way from
/// the same values. That one can take the adjoints of both, so that a trace of the sweep holds the
/// rest once. A source stands for itself alone.
std::vector<Slot> first_occurrences(const TapeStorage& storage, const Plan& plan,
                                    std::span<const Slot> sources);

}  // namespace xtape::detail
