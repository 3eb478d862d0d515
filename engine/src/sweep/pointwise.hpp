#pragma once

#include "adjoints.hpp"

namespace xtape::detail {

/// Adds the gradients of the inputs of an elementwise record on real arrays, by its fused loops.
void differentiate_pointwise(const Record& record, kernels::Array cotangent, const Plan& plan,
                             Adjoints& adjoints);

}  // namespace xtape::detail
