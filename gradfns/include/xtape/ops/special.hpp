#pragma once

#include <xtape/detail/pointwise.hpp>

// Special functions, with SciPy's arguments and conventions. Outside its domain each gives NaN.
// Each gives a tensor if any argument is one, and then they broadcast; or else a `Real` if any is;
// or else a `double`. They have derivatives of any order in `x`, and one that is missing throws
// TapeError.
namespace xtape {

namespace detail {

/// Applies a row, and holds fixed a first operand in which it has no slope.
Tensor apply_special(std::size_t row, Operand a, Operand x);
Tensor incomplete_beta(Operand a, Operand b, Operand x);

}  // namespace detail

// Every argument comes in through a conversion, so that a user's own function of the name wins.
#define XTAPE_SPECIAL_UNARY(function, rule)                                                      \
  inline double function(detail::GivenNumber x) {                                                \
    return kernels::special::function(x.real.value());                                           \
  }                                                                                              \
  template <class R = Real>                                                                      \
  R function(detail::GivenReal x) {                                                              \
    return R::template of<kernels::rules::rule>(x.real);                                         \
  }                                                                                              \
  inline Tensor function(detail::GivenTensor x) {                                                \
    return Tensor(detail::apply_rule(kernels::rules::kRow<kernels::rules::rule>, std::move(x))); \
  }

#define XTAPE_SPECIAL_BINARY(function, rule)                                                     \
  inline double function(detail::GivenNumber a, detail::GivenNumber b) {                         \
    return kernels::special::function(a.real.value(), b.real.value());                           \
  }                                                                                              \
  inline Tensor function(detail::GivenTensor a, Operand b) {                                     \
    return detail::apply_special(kernels::rules::kRow<kernels::rules::rule>, std::move(a),       \
                                 std::move(b));                                                  \
  }                                                                                              \
  inline Tensor function(detail::GivenRealOrNumber a, detail::GivenTensor b) {                   \
    return detail::apply_special(kernels::rules::kRow<kernels::rules::rule>, a.real,             \
                                 std::move(b));                                                  \
  }                                                                                              \
  template <class R = Real>                                                                      \
  R function(detail::GivenRealOrNumber a, detail::GivenRealOrNumber b) {                         \
    return R(detail::apply_special(kernels::rules::kRow<kernels::rules::rule>, a.real, b.real)); \
  }

/// The standard normal distribution function.
XTAPE_SPECIAL_UNARY(ndtr, kNdtr)
/// Its logarithm, which is accurate in both tails.
XTAPE_SPECIAL_UNARY(log_ndtr, kLogNdtr)
/// Its inverse.
XTAPE_SPECIAL_UNARY(ndtri, kNdtri)
/// The inverse of `erf`.
XTAPE_SPECIAL_UNARY(erfinv, kErfinv)
/// exp(x²) erfc(x).
XTAPE_SPECIAL_UNARY(erfcx, kErfcx)

/// a log(b), but 0 where `a` is 0 and `b` is not NaN.
XTAPE_SPECIAL_BINARY(xlogy, kXlogy)
/// log |B(a, b)|.
XTAPE_SPECIAL_BINARY(lbeta, kLbeta)
/// The regularised lower incomplete gamma function P(a, x). It has a first derivative in `a`.
XTAPE_SPECIAL_BINARY(gammainc, kGammainc)
/// 1 - P(a, x), likewise.
XTAPE_SPECIAL_BINARY(gammaincc, kGammaincc)
/// The Bessel function J of an order and x. It has no derivative in the order, nor have the next
/// three.
XTAPE_SPECIAL_BINARY(bessel_j, kBesselJ)
/// The Bessel function Y.
XTAPE_SPECIAL_BINARY(bessel_y, kBesselY)
/// The modified Bessel function I.
XTAPE_SPECIAL_BINARY(bessel_i, kBesselI)
/// The modified Bessel function K.
XTAPE_SPECIAL_BINARY(bessel_k, kBesselK)

#undef XTAPE_SPECIAL_UNARY
#undef XTAPE_SPECIAL_BINARY

/// The regularised incomplete beta function. It has first derivatives in `a` and `b`.
inline double betainc(detail::GivenNumber a, detail::GivenNumber b, detail::GivenNumber x) {
  return kernels::special::betainc(a.real.value(), b.real.value(), x.real.value());
}
template <class R = Real>
R betainc(detail::GivenRealOrNumber a, detail::GivenRealOrNumber b, detail::GivenRealOrNumber x) {
  return R(detail::incomplete_beta(a.real, b.real, x.real));
}
inline Tensor betainc(detail::GivenTensor a, Operand b, Operand x) {
  return detail::incomplete_beta(std::move(a), std::move(b), std::move(x));
}
inline Tensor betainc(detail::GivenRealOrNumber a, detail::GivenTensor b, Operand x) {
  return detail::incomplete_beta(a.real, std::move(b), std::move(x));
}
inline Tensor betainc(detail::GivenRealOrNumber a, detail::GivenRealOrNumber b,
                      detail::GivenTensor x) {
  return detail::incomplete_beta(a.real, b.real, std::move(x));
}

}  // namespace xtape
