#include <algorithm>
#include <cmath>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/plain_loop.hpp>
#include <xtape/kernels/scan.hpp>

namespace xtape::kernels {
namespace {

/// Calls `f(line, first, stride)` for each line along `axis` of a contiguous, non-empty array.
template <class F>
void each_line(const Shape& shape, Index axis, const F& f) {
  const Index outer = product(shape, 0, axis);
  const Index inner = product(shape, axis + 1, shape.rank());
  for (Index o = 0; o < outer; ++o) {
    for (Index i = 0; i < inner; ++i) {
      f((o * inner) + i, (o * shape[axis] * inner) + i, inner);
    }
  }
}

/// Float32 sums run in float64, or a long one would stop growing.
template <class T>
using Running = std::conditional_t<
    std::same_as<T, float>, double,
    std::conditional_t<std::same_as<T, std::complex<float>>, std::complex<double>, T>>;

}  // namespace

Array cumsum(const Array& x, Index axis, bool exclusive) {
  Array out = copy(x);
  if (out.size() == 0) {
    return out;
  }
  visit(x.dtype(), [&]<class T>() {
    each_line(x.shape(), axis, [&](Index /*line*/, Index first, Index stride) {
      Running<T> total{};
      for (Index k = 0; k < x.shape()[axis]; ++k) {
        T& element = out.data<T>()[first + (k * stride)];
        const auto before = std::exchange(total, plus<Running<T>>(total, element));
        element = static_cast<T>(exclusive ? before : total);
      }
    });
  });
  return out;
}

Array arg_extreme(const Array& x, Index axis, bool largest) {
  Array out(DType::int64, spliced(x.shape(), axis, axis + 1, {}));
  if (out.size() == 0) {
    return out;
  }
  const Array flat = contiguous(x);
  visit(x.dtype(), [&]<class T>() {
    if constexpr (!detail::Complex<T>) {
      each_line(x.shape(), axis, [&](Index line, Index first, Index stride) {
        const auto at = [&](Index k) { return flat.data<T>()[first + (k * stride)]; };
        Index best = 0;
        for (Index k = 1; k < x.shape()[axis] && !std::isnan(at(best)); ++k) {
          if (std::isnan(at(k)) || (largest ? at(k) > at(best) : at(k) < at(best))) {
            best = k;
          }
        }
        out.data<Index>()[line] = best;
      });
    }
  });
  return out;
}

Index find_non_finite(const Array& x) {
  if (!is_floating(x.dtype())) {
    return -1;
  }
  const Array flat = contiguous(x);
  return visit_floating(x.dtype(), [&]<class T>() -> Index {
    const auto elements = flat.elements<T>();
    const auto found = std::ranges::find_if_not(elements, [](T element) {
      return std::isfinite(std::real(element)) && std::isfinite(std::imag(element));
    });
    return found == elements.end() ? -1 : found - elements.begin();
  });
}

}  // namespace xtape::kernels
