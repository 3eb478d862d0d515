#pragma once

#include <iosfwd>
#include <xtape/kernels/array.hpp>

namespace xtape::kernels {

/// Prints as xtensor does. A rank-0 array prints as a plain number.
void print(std::ostream& out, const Array& x);

}  // namespace xtape::kernels
