#pragma once

#include <algorithm>
#include <cmath>
#include <xtape/xtensor.hpp>

#include "op_table.hpp"

// The words in which the rows of the op table are written.
namespace xtape::testing {

/// An xtensor array, read and written one element at a time.
struct Naive {
  xt::xarray<double> array;

  Naive(double value) : array(value) {}
  Naive(const Tensor& x) : array(x.array()) {}
  explicit Naive(const Shape& shape)
      : array(std::vector<std::size_t>(shape.begin(), shape.end()), 0.0) {}

  [[nodiscard]] Shape shape() const { return array.shape(); }
  [[nodiscard]] Index rank() const { return shape().rank(); }
  [[nodiscard]] Index size() const { return static_cast<Index>(array.size()); }
  [[nodiscard]] Index extent(Index axis) const { return shape()[wrap(axis)]; }
  [[nodiscard]] Index wrap(Index axis) const { return axis < 0 ? axis + rank() : axis; }
  /// Extra leading coordinates, and those on axes of extent 1, are ignored, as in a broadcast.
  double operator[](const Dims& at) const { return array.element(at.begin(), at.end()); }
  double& operator[](const Dims& at) { return array.element(at.begin(), at.end()); }
  [[nodiscard]] Index whole(const Dims& at) const { return static_cast<Index>((*this)[at]); }
};

/// A callable parameter. For the table's hundreds of lambdas, `std::function` is slow to compile.
template <class Result, class... Parameters>
class Callback {
 public:
  template <class F>
  Callback(const F& f)
      : f_(&f), call_([](const void* own, Parameters... x) {
          return static_cast<Result>((*static_cast<const F*>(own))(x...));
        }) {}

  Result operator()(Parameters... x) const { return call_(f_, x...); }

 private:
  const void* f_;
  Result (*call_)(const void*, Parameters...);
};

using At = const Dims&;
using kernels::joined;
using kernels::part;
using kernels::spliced;

inline Dims with(Dims dims, Index axis, Index value) {
  dims[axis] = value;
  return dims;
}

inline void each(const Shape& shape, Callback<void, At> visit) {
  for (Index offset = 0; offset < kernels::checked_size(shape); ++offset) {
    visit(kernels::unravel(offset, shape));
  }
}

inline Naive build(const Shape& shape, Callback<double, At> element) {
  Naive result(shape);
  each(shape, [&](At at) { result[at] = element(at); });
  return result;
}

inline double total(Index count, Callback<double, Index> term) {
  double result = 0;
  for (Index k = 0; k < count; ++k) {
    result += term(k);
  }
  return result;
}

/// Adds each element of `x` to the place in zeros of `shape` that `place` names.
inline Naive spread(const Naive& x, const Shape& shape, Callback<Dims, At> place) {
  Naive result(shape);
  each(x.shape(), [&](At at) { result[place(at)] += x[at]; });
  return result;
}

inline Naive reshaped(Naive x, const Shape& shape) {
  x.array.reshape(std::vector<std::size_t>(shape.begin(), shape.end()));
  return x;
}

inline Naive fold(const Naive& x, const Dims& axes, bool keep, double start,
                  Callback<double, double, double> step) {
  const kernels::AxisSet set(axes, x.shape());
  Naive result = build(kernels::reduced_shape(x.shape(), set, true), [&](At) { return start; });
  each(x.shape(), [&](At at) { result[at] = step(result[at], x[at]); });
  return reshaped(result, kernels::reduced_shape(x.shape(), set, keep));
}

inline Naive product(const Naive& a, const Naive& b) {
  const Shape batch =
      kernels::broadcast_shapes(part(a.shape(), 0, a.rank() - 2), part(b.shape(), 0, b.rank() - 2));
  return build(joined(batch, {a.extent(-2), b.extent(-1)}), [&](At at) {
    return total(a.extent(-1), [&](Index k) {
      return a[with(at, at.rank() - 1, k)] * b[with(at, at.rank() - 2, k)];
    });
  });
}

inline Naive flipped(const Naive& a) {
  const auto swap = [](At at) {
    return spliced(at, at.rank() - 2, at.rank(), {at.back(), at[at.rank() - 2]});
  };
  return spread(a, swap(a.shape()), swap);
}

inline Tensors listed(const Tensor& y) { return {y}; }
inline Tensors listed(const Tensors& ys) { return ys; }
inline Tensors listed(const Naive& y) { return {y.array}; }
inline Tensors listed(const std::vector<Naive>& ys) {
  Tensors list;
  std::ranges::transform(ys, std::back_inserter(list),
                         [](const Naive& y) { return Tensor(y.array); });
  return list;
}

/// `Arguments` with the tensors as xtensor arrays.
struct NaiveArguments {
  std::vector<Naive> x;
  Index i, j;
  Dims d, e, f;
  Paddings p;
  bool flag;

  explicit NaiveArguments(const Arguments& a)
      : x(a.x.begin(), a.x.end()), i(a.i), j(a.j), d(a.d), e(a.e), f(a.f), p(a.p), flag(a.flag) {}
};

}  // namespace xtape::testing

#define XTAPE_ROW_FUNCTION(Members, ...)                                      \
  [](const Arguments& given) {                                                \
    [[maybe_unused]] const auto [x, i, j, d, e, f, p, flag] = Members(given); \
    return listed(__VA_ARGS__);                                               \
  }
#define CALL(...) #__VA_ARGS__, XTAPE_ROW_FUNCTION(Arguments, __VA_ARGS__)
#define NAIVE(...) XTAPE_ROW_FUNCTION(NaiveArguments, __VA_ARGS__)
