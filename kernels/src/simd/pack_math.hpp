#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <xtape/kernels/scalar_math.hpp>

#include "pack.hpp"

// Functions of packs, within 4 ulp of the standard library and with its special values. xsimd
// computes the lanes where it is that good, and the standard library the others. The long ones
// are compiled once, and not into each loop.
namespace xtape::kernels {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

using Unary = double (*)(double);
using Binary = double (*)(double, double);

template <class T>
constexpr double by_type(double for_float, double for_double) {
  return std::same_as<T, float> ? for_float : for_double;
}

/// `fast`, with `exact(x)` in the lanes whose bits are set in `redo`.
template <class T>
[[gnu::noinline]] Pack<T> patched(Pack<T> fast, std::uint64_t redo, Unary exact, Pack<T> x) {
  auto results = fast.spilled();
  const auto arguments = x.spilled();
  for (Index i = 0; i < Pack<T>::kLanes; ++i) {
    if (((redo >> i) & 1U) != 0) {
      results[i] = static_cast<T>(exact(arguments[i]));
    }
  }
  return Pack<T>::load(results.data());
}

template <class T>
Pack<T> where_trusted(typename Pack<T>::Mask trusted, Pack<T> fast, Unary exact, Pack<T> x) {
  return xsimd::all(trusted) ? fast : patched(fast, ~trusted.mask(), exact, x);
}

template <class T>
Pack<T> by_lane(Unary exact, Pack<T> x) {
  return patched(x, ~std::uint64_t{0}, exact, x);
}

template <class T>
[[gnu::noinline]] Pack<T> by_lane(Binary exact, Pack<T> a, Pack<T> b) {
  auto results = a.spilled();
  const auto seconds = b.spilled();
  for (Index i = 0; i < Pack<T>::kLanes; ++i) {
    results[i] = static_cast<T>(exact(results[i], seconds[i]));
  }
  return Pack<T>::load(results.data());
}

/// `y` with the sign of `x`, which keeps a negative zero.
template <class T>
Pack<T> with_sign_of(Pack<T> x, typename Pack<T>::Batch y) {
  return xsimd::copysign(y, x.lanes);
}

/// Within this, eˣ is a normal number.
template <class T>
constexpr double kExpRange = by_type<T>(87, 708);

/// eˣ as `scale * (1 + excess)`, with a power of two for `scale`. It is twice as fast as xsimd's,
/// which divides, and which handles the ends of the range, though wrongly.
template <class T>
struct Exponential {
  using Batch = Pack<T>::Batch;

  explicit Exponential(Pack<T> x) {
    constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
    // Adding this rounds to a whole number, and leaves its biased value in the lowest bits.
    const Batch shifter(
        static_cast<T>((1.5 * (std::int64_t{1} << kFractionBits)) + by_type<T>(127, 1023)));
    const Batch shifted = xsimd::fma(x.lanes, Batch(std::numbers::log2e_v<T>), shifter);
    const Batch whole = shifted - shifter;
    scale = xsimd::bitwise_cast<T>(xsimd::bitwise_cast<xsimd::as_unsigned_integer_t<T>>(shifted)
                                   << kFractionBits);

    // The leading part of ln 2 is short enough for its product to be exact.
    constexpr double kLeading = by_type<T>(0x1.62ep-1, 0x1.62e42feep-1);
    const Batch rest = xsimd::fnma(
        whole,
        Batch(static_cast<T>(by_type<T>(std::numbers::ln2 - kLeading, 0x1.a39ef35793c76p-33))),
        xsimd::fnma(whole, Batch(static_cast<T>(kLeading)), x.lanes));
    const Batch square = rest * rest;
    excess = xsimd::fma(square, series<2, std::same_as<T, float> ? 7 : 13>(rest, square), rest);
  }

  /// The terms of Taylor's series from degree `First` to `Last`, over x to the `First`, in pairs.
  template <int First, int Last>
  static Batch series(Batch x, Batch square) {
    constexpr double kCoefficient = inverse_factorial(First);
    const Batch pair = xsimd::fma(x, Batch(static_cast<T>(kCoefficient / (First + 1))),
                                  Batch(static_cast<T>(kCoefficient)));
    if constexpr (First + 1 == Last) {
      return pair;
    } else {
      return xsimd::fma(square, series<First + 2, Last>(x, square), pair);
    }
  }
  static constexpr double inverse_factorial(int n) {
    return n == 0 ? 1 : inverse_factorial(n - 1) / n;
  }

  [[nodiscard]] Pack<T> value() const { return xsimd::fma(scale, excess, scale); }
  [[nodiscard]] Pack<T> less_one() const { return xsimd::fma(scale, excess, scale - T(1)); }

  Batch scale;
  Batch excess;
};

template <class T>
Pack<T> exp(Pack<T> x) {
  const auto underflows = x < by_type<T>(-105, -746);
  const Pack<T> fast = select(underflows, Pack<T>(0), Exponential(x).value());
  return where_trusted(abs(x) <= kExpRange<T> || underflows, fast, std::exp, x);
}

template <class T>
[[gnu::noinline]] Pack<T> expm1(Pack<T> x) {
  return where_trusted(abs(x) <= kExpRange<T>, with_sign_of(x, Exponential(x).less_one().lanes),
                       std::expm1, x);
}

template <class T>
[[gnu::noinline]] Pack<T> log(Pack<T> x) {
  const auto normal = x >= std::numeric_limits<T>::min() && x <= std::numeric_limits<T>::max();
  return where_trusted<T>(normal, xsimd::log(x.lanes), std::log, x);
}

template <class T>
[[gnu::noinline]] Pack<T> log1p(Pack<T> x) {
  const auto tiny = abs(x) < std::numeric_limits<T>::epsilon() / 2;
  const Pack<T> fast = select(tiny, x, Pack<T>(xsimd::log1p(x.lanes)));
  return where_trusted(x > -1 && x < 1e30, fast, std::log1p, x);
}

template <class T>
Pack<T> tanh(Pack<T> x) {
  constexpr double kSaturated = 20;
  const Pack<T> grown =
      Exponential(2 * select(abs(x) > kSaturated, Pack<T>(kSaturated), abs(x))).less_one();
  return with_sign_of(x, (grown / (grown + 2)).lanes);
}

/// xsimd's reduction by multiples of π/2 loses digits for large arguments and small results.
template <class T, class Fast>
Pack<T> periodic(Fast fast, Unary exact, Pack<T> x) {
  const auto moderate = abs(x) <= by_type<T>(60, 1e5);
  const Pack<T> y = fast(select(moderate, x, Pack<T>(0)).lanes);
  return where_trusted(moderate && abs(y) > abs(x) * by_type<T>(1e-4, 1e-9), y, exact, x);
}

template <class T>
[[gnu::noinline]] Pack<T> sin(Pack<T> x) {
  return periodic([](auto lanes) { return xsimd::sin(lanes); }, std::sin, x);
}

template <class T>
[[gnu::noinline]] Pack<T> cos(Pack<T> x) {
  return periodic([](auto lanes) { return xsimd::cos(lanes); }, std::cos, x);
}

template <class T>
[[gnu::noinline]] Pack<T> pow(Pack<T> base, Pack<T> exponent) {
  if (xsimd::all(exponent == 2)) {
    return base * base;
  }
  return xsimd::all(exponent == 1) ? base : by_lane(std::pow, base, exponent);
}

// The address of an inline function would export this instruction set's copy of it.
[[gnu::flatten]] inline double lane_power_slope(double a, double b) {
  return rules::power_slope(a, b);
}
[[gnu::flatten]] inline double lane_log_gamma(double x) { return rules::log_gamma(x); }

template <class T>
[[gnu::noinline]] Pack<T> power_slope(Pack<T> base, Pack<T> exponent) {
  return xsimd::all(exponent == 2) ? 2 * base : by_lane(lane_power_slope, base, exponent);
}

// clang-format off
template <class T> Pack<T> floor(Pack<T> x) { return with_sign_of(x, xsimd::floor(x.lanes)); }
template <class T> Pack<T> ceil(Pack<T> x) { return with_sign_of(x, xsimd::ceil(x.lanes)); }
template <class T> Pack<T> nearbyint(Pack<T> x) { return with_sign_of(x, xsimd::nearbyint(x.lanes)); }
template <class T> [[gnu::noinline]] Pack<T> atan(Pack<T> x) { return with_sign_of(x, xsimd::atan(x.lanes)); }

template <class T> Pack<T> log2(Pack<T> x) { return by_lane(std::log2, x); }
template <class T> Pack<T> log10(Pack<T> x) { return by_lane(std::log10, x); }
template <class T> Pack<T> tan(Pack<T> x) { return by_lane(std::tan, x); }
template <class T> Pack<T> asin(Pack<T> x) { return by_lane(std::asin, x); }
template <class T> Pack<T> acos(Pack<T> x) { return by_lane(std::acos, x); }
template <class T> Pack<T> sinh(Pack<T> x) { return by_lane(std::sinh, x); }
template <class T> Pack<T> cosh(Pack<T> x) { return by_lane(std::cosh, x); }
template <class T> Pack<T> asinh(Pack<T> x) { return by_lane(std::asinh, x); }
template <class T> Pack<T> acosh(Pack<T> x) { return by_lane(std::acosh, x); }
template <class T> Pack<T> atanh(Pack<T> x) { return by_lane(std::atanh, x); }
template <class T> Pack<T> erf(Pack<T> x) { return by_lane(std::erf, x); }
template <class T> Pack<T> erfc(Pack<T> x) { return by_lane(std::erfc, x); }
template <class T> Pack<T> log_gamma(Pack<T> x) { return by_lane(lane_log_gamma, x); }
template <class T> Pack<T> atan2(Pack<T> a, Pack<T> b) { return by_lane(std::atan2, a, b); }
template <class T> Pack<T> hypot(Pack<T> a, auto b) { return by_lane<T>(std::hypot, a, b); }
template <class T> Pack<T> polygamma_of(auto n, Pack<T> x) { return by_lane<T>(rules::polygamma_of, n, x); }
// clang-format on

}  // namespace
}  // namespace xtape::kernels
