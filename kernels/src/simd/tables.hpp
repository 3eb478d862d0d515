#pragma once

#include <xtape/kernels/loops.hpp>

// Each is the only symbol that one compilation of loops.cpp exports.
namespace xtape::kernels {

extern const SimdTable kBaselineTable;  ///< SSE2 or NEON.
extern const SimdTable kAvx2Table;
extern const SimdTable kAvx512Table;

}  // namespace xtape::kernels
