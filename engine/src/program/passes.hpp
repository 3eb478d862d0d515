#pragma once

#include "program.hpp"

namespace xtape::detail {

/// Simplifies a program that no tape will follow, and returns the lowering of each instruction.
/// It passes identities by, merges repeats, prunes what is unused, and folds each term into the sum
/// that takes it. An `add` of single numbers may then have three inputs: a + product(b, c), where
/// the lowering's row is that of the product.
std::vector<Lowering> simplify(Program& program);

}  // namespace xtape::detail
