#pragma once

#include <span>
#include <vector>
#include <xtape/detail/primitive.hpp>

namespace xtape::detail {

/// Runs one record's `vjp` on its own. The result has the whole gradient of each input that is
/// tracked, and nothing for the others.
std::vector<Tangent> dense_vjp(const TapeStorage& storage, const Record& record,
                               std::vector<Tensor> cotangents);

}  // namespace xtape::detail
