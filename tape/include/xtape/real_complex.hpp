#pragma once

#include <complex>
#include <xtape/real_math.hpp>

// What `std::complex<Real>` needs beyond the standard library's templates.
namespace xtape::detail::cmath {

// The standard's operators deduce one type from both sides, and so would refuse a plain number.
// NOLINTBEGIN(bugprone-macro-parentheses): `symbol` is an operator.
#define XTAPE_REAL_MIXED(symbol)                                   \
  template <std::same_as<Real> R, detail::Arithmetic T>            \
  std::complex<R> operator symbol(const std::complex<R>& z, T x) { \
    return z symbol R(x);                                          \
  }                                                                \
  template <detail::Arithmetic T, std::same_as<Real> R>            \
  std::complex<R> operator symbol(T x, const std::complex<R>& z) { \
    return R(x) symbol z;                                          \
  }
// NOLINTEND(bugprone-macro-parentheses)
XTAPE_REAL_MIXED(+)
XTAPE_REAL_MIXED(-)
XTAPE_REAL_MIXED(*)
XTAPE_REAL_MIXED(/)
#undef XTAPE_REAL_MIXED

}  // namespace xtape::detail::cmath

// The standard library's own versions of these branch where a part is zero, and so would drop the
// derivative in that part.
// NOLINTBEGIN(bugprone-std-namespace-modification, readability-identifier-naming)
template <>
inline xtape::Real std::abs(const std::complex<xtape::Real>& z) {
  return hypot(z.real(), z.imag());
}

template <>
inline std::complex<xtape::Real> std::sqrt(const std::complex<xtape::Real>& z) {
  const bool is_left = z.real() < 0;
  const xtape::Real large = sqrt((std::abs(z) + (is_left ? -z.real() : z.real())) / 2);
  if (large == 0) {
    return {large, z.imag()};
  }
  const xtape::Real small = z.imag() / (2 * large);
  const double side = signbit(z.imag()) ? -1 : 1;
  return {is_left ? side * small : large, is_left ? side * large : small};
}

template <>
inline std::complex<xtape::Real> std::pow(const std::complex<xtape::Real>& z,
                                          const xtape::Real& power) {
  if (z.real() == 0 && z.imag() == 0) {
    const xtape::Real slope = pow(xtape::Real(0), power - 1);
    return power >= 1 ? z * slope : std::complex<xtape::Real>(pow(z.real(), power), 0);
  }
  const xtape::Real size = pow(std::abs(z), power);
  const xtape::Real angle = power * atan2(z.imag(), z.real());
  return {size * cos(angle), size * sin(angle)};
}
// NOLINTEND(bugprone-std-namespace-modification, readability-identifier-naming)
