#include <array>
#include <cmath>
#include <functional>
#include <xtape/kernels/logic.hpp>
#include <xtape/kernels/loops.hpp>
#include <xtape/kernels/plain_loop.hpp>
#include <xtape/kernels/shapes.hpp>

namespace xtape::kernels {
namespace {

template <class T>
Loop comparison_loop(Comparison comparison) {
  if constexpr (!detail::Complex<T>) {
    switch (comparison) {
      case Comparison::less: return loop_of<bool, T, T>(std::less<>());
      case Comparison::less_equal: return loop_of<bool, T, T>(std::less_equal<>());
      case Comparison::greater: return loop_of<bool, T, T>(std::greater<>());
      case Comparison::greater_equal: return loop_of<bool, T, T>(std::greater_equal<>());
      default: break;
    }
  }
  return comparison == Comparison::equal ? loop_of<bool, T, T>(std::equal_to<>())
                                         : loop_of<bool, T, T>(std::not_equal_to<>());
}

template <class T>
Loop property_loop(Property property) {
  switch (property) {
    case Property::nan:
      return loop_of<bool, T>(
          [](T x) { return std::isnan(std::real(x)) || std::isnan(std::imag(x)); });
    case Property::infinite:
      return loop_of<bool, T>(
          [](T x) { return std::isinf(std::real(x)) || std::isinf(std::imag(x)); });
    default:
      return loop_of<bool, T>(
          [](T x) { return std::isfinite(std::real(x)) && std::isfinite(std::imag(x)); });
  }
}

/// The root of the sum of squares. Only where that leaves the normal range is `hypot` needed.
template <class T>
void magnitude_loop(Index count, void* out, const void* const* inputs, unsigned repeated) {
  constexpr T kLeast = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();
  const auto* z = static_cast<const std::complex<T>*>(inputs[0]);
  T* const y = static_cast<T*>(out);
  const Index step = repeated != 0 ? 0 : 1;
  const auto square = [&](Index i) {
    return (z[i * step].real() * z[i * step].real()) + (z[i * step].imag() * z[i * step].imag());
  };
  const auto is_normal = [](T x) { return x > kLeast && x <= std::numeric_limits<T>::max(); };
  bool are_normal = true;
  for (Index i = 0; i < count; ++i) {
    y[i] = square(i);
    are_normal &= is_normal(y[i]);
  }
  value_loop(rules::kRow<rules::kSqrt>, dtype_of<T>)(count, y, std::array<const void*, 1>{y}.data(),
                                                     0);
  for (Index i = 0; i < count && !are_normal; ++i) {
    y[i] = is_normal(square(i)) ? y[i] : std::abs(z[i * step]);
  }
}

/// Maps a complex array to the real one of its precision.
template <class F>
Array to_real(const Array& x, F f) {
  const Loop loop = x.dtype() == DType::complex64 ? loop_of<float, std::complex<float>>(f)
                                                  : loop_of<double, std::complex<double>>(f);
  return map(loop, real_part(x.dtype()), x.shape(), {x});
}

}  // namespace

Loop comparison_loop(Comparison comparison, DType dtype) {
  return visit(dtype, [&]<class T>() { return comparison_loop<T>(comparison); });
}

Loop property_loop(Property property, DType dtype) {
  return visit(dtype, [&]<class T>() { return property_loop<T>(property); });
}

Loop choice_loop(DType dtype) {
  return visit(dtype, []<class T>() {
    // A choice by index has no branch to mispredict.
    return loop_of<T, bool, T, T>([](bool first, T a, T b) { return std::array{b, a}[first]; });
  });
}

Array compare(Comparison comparison, const Array& a, const Array& b) {
  return map(comparison_loop(comparison, a.dtype()), DType::boolean,
             broadcast_shapes(a.shape(), b.shape()), {a, b});
}

Array has_property(Property property, const Array& x) {
  return map(property_loop(property, x.dtype()), DType::boolean, x.shape(), {x});
}

Array where(const Array& condition, const Array& chosen, const Array& otherwise) {
  const Shape shape =
      broadcast_shapes(condition.shape(), broadcast_shapes(chosen.shape(), otherwise.shape()));
  return map(choice_loop(chosen.dtype()), chosen.dtype(), shape, {condition, chosen, otherwise});
}

Array imaginary_part(const Array& x) {
  return to_real(x, [](auto z) { return z.imag(); });
}

Array magnitude(const Array& x) {
  const Loop loop = x.dtype() == DType::complex64 ? magnitude_loop<float> : magnitude_loop<double>;
  return map(loop, real_part(x.dtype()), x.shape(), {x});
}

Array conjugate(const Array& x) {
  const auto flip = [](auto z) { return std::conj(z); };
  using Narrow = std::complex<float>;
  using Wide = std::complex<double>;
  const Loop loop =
      x.dtype() == DType::complex64 ? loop_of<Narrow, Narrow>(flip) : loop_of<Wide, Wide>(flip);
  return map(loop, x.dtype(), x.shape(), {x});
}

Array make_complex(const Array& real, const Array& imaginary) {
  const auto join = [](auto re, auto im) { return std::complex(re, im); };
  const Loop loop = real.dtype() == DType::float32
                        ? loop_of<std::complex<float>, float, float>(join)
                        : loop_of<std::complex<double>, double, double>(join);
  return map(loop, promote(real.dtype(), DType::complex64),
             broadcast_shapes(real.shape(), imaginary.shape()), {real, imaginary});
}

}  // namespace xtape::kernels
