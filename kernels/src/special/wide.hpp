#pragma once

// The library's own Boost has another name, so that the linker cannot merge its functions with
// those of a user's.
#define boost xtape_private_boost  // NOLINT(readability-identifier-naming)
#define BOOST_MATH_STANDALONE
// The other ways to evaluate polynomials compute the names of their headers, with that name in
// them.
#define BOOST_MATH_POLY_METHOD 0
#define BOOST_MATH_RATIONAL_METHOD 0

#include <boost/math/policies/policy.hpp>
#include <cmath>
#include <limits>
#include <numbers>
#include <xtape/kernels/special.hpp>

// All is computed in long double, whose range and digits absorb what the formulas lose.
namespace xtape::kernels::special {

using Wide = long double;

inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kEndless = std::numeric_limits<double>::infinity();
inline constexpr Wide kWideEndless = std::numeric_limits<Wide>::infinity();

namespace policies = boost::math::policies;
/// Only a series that does not converge, or an order that fits no integer, throws.
inline constexpr policies::policy<policies::domain_error<policies::ignore_error>,
                                  policies::pole_error<policies::ignore_error>,
                                  policies::overflow_error<policies::ignore_error>>
    kQuiet;

template <class F>
double narrowed(const F& f) noexcept {
  try {
    return static_cast<double>(f());
  } catch (const std::exception&) {
    return kNotANumber;
  }
}

}  // namespace xtape::kernels::special
