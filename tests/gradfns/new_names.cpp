#include "../support/testing.hpp"

// A user's own function that takes tensors wins over xtape's op of the same name.

#define WINS(name, ...)                                            \
  namespace own_##name {                                           \
    template <class... T>                                          \
    int name(const xtape::Tensor& /*x*/, const T&... /*rest*/) {   \
      return 1;                                                    \
    }                                                              \
    static_assert(std::same_as<int, decltype(name(__VA_ARGS__))>); \
  }                                                                \
  namespace generic_##name {                                       \
    template <class X, class... T>                                 \
    int name(const X& /*x*/, const T&... /*rest*/) {               \
      return 1;                                                    \
    }                                                              \
    static_assert(std::same_as<int, decltype(name(__VA_ARGS__))>); \
  }

// Here a using-directive puts xtape's overloads beside the user's own.
int if_positive(double /*test*/, double /*chosen*/, double /*otherwise*/);
static_assert([] {
  using namespace xtape;
  return std::same_as<int, decltype(if_positive(1, 2.0, 3.0F))>;
}());

namespace user {

extern const xtape::Tensor x;

WINS(svd, x)
WINS(qr, x)
WINS(pinv, x)
WINS(expm, x)
WINS(fft, x)
WINS(ifft, x)
WINS(rfft, x)
WINS(irfft, x)
WINS(fft2, x)
WINS(ifft2, x)
WINS(diff, x)
WINS(sort, x)
WINS(argsort, x)
WINS(top_k, x)
WINS(cumprod, x)
WINS(variance, x)
WINS(compile, x)
WINS(vmap, x)
WINS(lstsq, x, x)
WINS(convolve, x, x)
WINS(searchsorted, x, x)
WINS(segment_sum, x, x)
WINS(interp, x, x, x)
WINS(if_positive, x, x, x)
WINS(scan, x, x, x)
WINS(across_ties, x)
WINS(copy, x)
WINS(external, x)
WINS(flatten_structure, x)
WINS(fft_convolve, x, x)
WINS(solve_to_event, x, x, x, x)
WINS(ndtr, x)
WINS(log_ndtr, x)
WINS(ndtri, x)
WINS(erfinv, x)
WINS(erfcx, x)
WINS(xlogy, x, x)
WINS(lbeta, x, x)
WINS(gammainc, x, x)
WINS(gammaincc, x, x)
WINS(bessel_j, x, x)
WINS(bessel_y, x, x)
WINS(bessel_i, x, x)
WINS(bessel_k, x, x)
WINS(parallel_sum, x, x)
WINS(parallel_map, x, x)
WINS(betainc, x, x, x)
WINS(roll, x, 1)
WINS(matrix_diag, x, 1)
WINS(matrix_diag_part, x, 1)
WINS(gather, x, x, 1, 1)
WINS(gather_nd, x, x, 1)

namespace for_double {

using xtape::Real;

template <class T>
int if_positive(const T& /*test*/, const T& /*chosen*/, const T& /*otherwise*/);
static_assert(std::same_as<int, decltype(if_positive(Real(), Real(), Real()))>);

template <class T>
int ndtr(const T& /*x*/);
template <class T>
int bessel_j(double /*order*/, const T& /*x*/);
using xtape::ndtr, xtape::bessel_j;
static_assert(std::same_as<int, decltype(ndtr(Real()) + bessel_j(1, Real()))>);

}  // namespace for_double

xtape::Tensor einsum(const char* /*equation*/, const xtape::Tensor& a, const xtape::Tensor& /*b*/) {
  return a;
}

TEST_CASE(
    "new names displace none of a user's, and released functions can still be passed by name") {
  using xtape::Tensor;
  CHECK(einsum("anything", Tensor(2.0), Tensor(3.0)).item() == 2);
  CHECK(xtape::jacobian(xtape::matrix_diag)({1.0, 2.0}).shape() == xtape::Shape{2, 2, 2});
  CHECK(xtape::jacobian(xtape::matrix_diag_part)(xtape::eye(2)).shape() == xtape::Shape{2, 2, 2});
  const auto twice = xtape::custom_gradient(
      "sort", [](const Tensor& v) { return 2 * v; },
      [](const xtape::GradientContext& op) { return 2 * op.cotangent(); });
  CHECK(xtape::grad(twice)(1.0).item() == 2);
}

}  // namespace user
