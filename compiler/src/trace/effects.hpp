#pragma once

#include "trace.hpp"

namespace xtape::detail {

/// An ordinary run of `f`, which the tapes around it record. The result has no program. Its
/// obstacle tells of an effect that a second run would repeat, such as an optimizer's step or a
/// call of MPI.
Trace run_noting_effects(const LeafFunction& f, std::span<const Tensor> arguments);

}  // namespace xtape::detail
