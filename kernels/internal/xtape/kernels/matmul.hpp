#pragma once

#include <xtape/kernels/array.hpp>

namespace xtape::kernels {

/// The products of the matrices in the last two axes, over batch axes that broadcast. The arrays
/// have one dtype, not bool, and inner extents that agree. A transposed view is not copied.
Array matmul(const Array& a, const Array& b);

/// An extent as BLAS and LAPACK take it. Throws ShapeError from 2^31 on.
int blas_extent(Index extent);

}  // namespace xtape::kernels
