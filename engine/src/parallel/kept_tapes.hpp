#pragma once

#include "side_tape.hpp"

namespace xtape::detail {

/// Records `values` as one call of `name`, whose rules sweep the tapes side by side. The values are
/// the results of all the tapes in turn; or with `is_sum`, the one sum of those.
std::vector<Tensor> attach_tapes(const char* name, std::vector<KeptTape> tapes, bool is_sum,
                                 const std::vector<Tensor>& values,
                                 TapeStorage::DroppedRanges dropped);

}  // namespace xtape::detail
