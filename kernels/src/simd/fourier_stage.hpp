#pragma once

#include <array>
#include <xtape/kernels/loops.hpp>

#include "pack.hpp"

// One stage of Stockham's Fourier transform: see `FourierStage`.
namespace xtape::kernels {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

template <class T>
struct Split {
  T re;
  T im;

  friend Split operator+(Split a, Split b) { return {a.re + b.re, a.im + b.im}; }
  friend Split operator-(Split a, Split b) { return {a.re - b.re, a.im - b.im}; }
  friend Split operator*(Split a, Split b) {
    return {(a.re * b.re) - (a.im * b.im), (a.re * b.im) + (a.im * b.re)};
  }
  [[nodiscard]] Split scaled(T factor) const { return {re * factor, im * factor}; }
  /// Times -i.
  [[nodiscard]] Split turned() const { return {im, -re}; }
};

/// The transform of a few points, in place. `roots` has exp(-2πik / Radix).
template <std::size_t Radix, class T>
void butterfly(std::array<Split<T>, Radix>& x, const std::array<Split<double>, Radix>& roots) {
  if constexpr (Radix == 2) {
    x = {x[0] + x[1], x[0] - x[1]};
  } else if constexpr (Radix == 4) {
    const Split<T> even = x[0] - x[2];
    const Split<T> odd = (x[1] - x[3]).turned();
    x = {(x[0] + x[2]) + (x[1] + x[3]), even + odd, (x[0] + x[2]) - (x[1] + x[3]), even - odd};
  } else {
    // Frequencies k and -k share their cosines and their sines.
    const std::array given = x;
#pragma GCC unroll 4
    for (std::size_t k = 1; k <= Radix / 2; ++k) {
      x[0] = x[0] + (given[k] + given[Radix - k]);
      Split<T> cosines = given[0];
      Split<T> sines{0.0, 0.0};
#pragma GCC unroll 4
      for (std::size_t j = 1; j <= Radix / 2; ++j) {
        cosines = cosines + (given[j] + given[Radix - j]).scaled(roots[j * k % Radix].re);
        sines = sines - (given[j] - given[Radix - j]).scaled(roots[j * k % Radix].im);
      }
      x[k] = cosines + sines.turned();
      x[Radix - k] = cosines - sines.turned();
    }
  }
}

template <std::size_t Radix>
[[gnu::flatten]] void stage_of_radix(const FourierStage& stage, const double* from, double* to) {
  const auto [radix, groups, stride, imaginary, twiddles] = stage;
  std::array<Split<double>, Radix> roots;
  for (std::size_t k = 0; k < Radix; ++k) {
    roots[k] = {twiddles[2 * k], twiddles[(2 * k) + 1]};
  }
  for (Index p = 0; p < groups; ++p) {
    const double* own = twiddles + (2 * (Radix + (p * (Radix - 1))));
    const auto run = [&]<class T>(Index q, T (*load)(const double*), void (*store)(T, double*)) {
      std::array<Split<T>, Radix> x;
#pragma GCC unroll 8
      for (std::size_t j = 0; j < Radix; ++j) {
        const double* re = from + q + (stride * (p + (j * groups)));
        x[j] = {load(re), load(re + imaginary)};
      }
      butterfly(x, roots);
#pragma GCC unroll 8
      for (std::size_t k = 0; k < Radix; ++k) {
        const Split<T> y =
            k == 0 || p == 0 ? x[k] : x[k] * Split<T>{own[2 * (k - 1)], own[(2 * k) - 1]};
        double* re = to + q + (stride * ((Radix * p) + k));
        store(y.re, re);
        store(y.im, re + imaginary);
      }
    };
    Index q = 0;
    for (; q + Pack<double>::kLanes <= stride; q += Pack<double>::kLanes) {
      run(q, Pack<double>::load, +[](Pack<double> x, double* place) { x.store(place); });
    }
    for (; q < stride; ++q) {
      run(
          q, +[](const double* place) { return *place; },
          +[](double x, double* place) { *place = x; });
    }
  }
}

inline void fourier_stage(const FourierStage& stage, const double* from, double* to) {
  switch (stage.radix) {
    case 2: stage_of_radix<2>(stage, from, to); break;
    case 3: stage_of_radix<3>(stage, from, to); break;
    case 4: stage_of_radix<4>(stage, from, to); break;
    case 5: stage_of_radix<5>(stage, from, to); break;
    default: stage_of_radix<7>(stage, from, to);
  }
}

}  // namespace
}  // namespace xtape::kernels
