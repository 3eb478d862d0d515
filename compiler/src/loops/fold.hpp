#pragma once

#include "nest.hpp"

namespace xtape::detail::loops {

/// Appends an operation, or a simpler one, or nothing, and returns the value that stands for it. It
/// computes what is constant, drops zeros and ones, and moves negations into sums. This pass runs
/// while a nest is being written, so that what it drops never takes memory.
Value append_folded(Nest& nest, const Operation& operation);

}  // namespace xtape::detail::loops
