#pragma once

#include <Eigen/Core>
#include <xtape/real_complex.hpp>
#include <xtape/real_math.hpp>

// The names and forms are Eigen's.
// NOLINTBEGIN(readability-identifier-naming, performance-enum-size, bugprone-macro-parentheses)
namespace xtape::detail {

template <class M>
concept HasRealScalar = std::same_as<typename M::Scalar, Real>;

template <class A, class B>
concept AreMixed = (HasRealScalar<A> && std::same_as<typename B::Scalar, double>) ||
                   (HasRealScalar<B> && std::same_as<typename A::Scalar, double>);

}  // namespace xtape::detail

namespace Eigen {

template <>
struct NumTraits<xtape::Real> : GenericNumTraits<xtape::Real> {
  // The costs make Eigen keep a subexpression that it would otherwise compute, and record, again.
  enum { RequireInitialization = 1, ReadCost = 3, AddCost = 8, MulCost = 8 };

  static constexpr xtape::Real dummy_precision() { return 1e-12; }
};

template <class Op>
struct ScalarBinaryOpTraits<xtape::Real, double, Op> {
  using ReturnType = xtape::Real;
};
template <class Op>
struct ScalarBinaryOpTraits<double, xtape::Real, Op> {
  using ReturnType = xtape::Real;
};

namespace internal {

// Eigen's blocked products need one scalar type, so mixed ones go coefficient by coefficient.
#define XTAPE_MIXED_PRODUCT(Kind)                                                                 \
  template <class Lhs, class Rhs>                                                                 \
    requires xtape::detail::AreMixed<Lhs, Rhs>                                                    \
  struct generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, Kind>                             \
      : generic_product_impl_base<Lhs, Rhs,                                                       \
                                  generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, Kind>> { \
    template <class Dest>                                                                         \
    static void scaleAndAddTo(Dest& sum, const Lhs& a, const Rhs& b, const xtape::Real& factor) { \
      sum += factor * a.lazyProduct(b);                                                           \
    }                                                                                             \
  };
XTAPE_MIXED_PRODUCT(GemmProduct)
XTAPE_MIXED_PRODUCT(GemvProduct)
#undef XTAPE_MIXED_PRODUCT

}  // namespace internal
}  // namespace Eigen
// NOLINTEND(readability-identifier-naming, performance-enum-size, bugprone-macro-parentheses)
