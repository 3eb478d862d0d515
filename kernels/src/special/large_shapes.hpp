#pragma once

#include "wide.hpp"

// The incomplete gamma and beta functions where their shapes are so large that series and continued
// fractions take too many terms. Each is then a normal distribution function, and a small
// correction.
namespace xtape::kernels::special {

/// From these shapes on, the terms that are left out are below the rounding of a double.
inline constexpr double kLargeGammaShape = 1e7;
inline constexpr double kLargeBetaShape = 1e9;

struct Tails {
  Wide lower;
  Wide upper;
  Wide density;
  Wide lower_in_a;  ///< The derivative of `lower` in the first shape.
};

/// By Temme's uniform expansion.
Tails gamma_of_large_shape(Wide a, Wide x);

/// By the saddle-point formula of Lugannani and Rice. `y` is 1 − x.
Tails beta_of_large_shapes(Wide a, Wide b, Wide x, Wide y);

}  // namespace xtape::kernels::special
