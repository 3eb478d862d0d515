#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <xtape/kernels/array.hpp>
#include <xtape/kernels/dtypes.hpp>
#include <xtape/kernels/rules.hpp>

// Algebra on small matrices, without a branch on their values. Eager code instantiates it with
// numbers and the compiler with terms, and so both give the same bits.
//
// It serves only *plain* matrices: finite, and far from singular. LAPACK does the others, and says
// what is wrong with them.
namespace xtape::kernels {

inline constexpr Index kLargestSmallOrder = 8;

/// For a product of `rows` by `inner` with `inner` by `columns`.
constexpr bool is_small_product(Index rows, Index inner, Index columns) {
  return rows <= 16 && columns <= 16 && rows * columns <= 16 && inner <= 16;
}

template <class T, class Left, class Right>
T inner_product(Index count, const Left& left, const Right& right) {
  T sum(0);
  for (Index p = 0; p < count; ++p) {
    sum = sum + (left(p) * right(p));
  }
  return sum;
}

enum class Algebra : std::uint8_t {
  solve,
  solve_lower,
  solve_upper,
  inverse,
  cofactors,
  cholesky,
  det,
  slogdet,  ///< Its two results are the sign, and the logarithm of the magnitude.
};

/// How far a symmetric matrix may be from its transpose, as a share of its largest element.
inline double allowed_asymmetry(DType dtype) { return std::sqrt(epsilon_of(dtype)); }

/// One problem, in row-major order.
template <class T>
class SmallAlgebra {
 public:
  /// `a` is a matrix of this order, and is overwritten. For a solve, `y` starts as the right-hand
  /// sides; otherwise it needs only room for the results.
  SmallAlgebra(T* a, Index order, T* y, Index columns, DType dtype)
      : a_(a), y_(y), order_(order), columns_(columns), asymmetry_(allowed_asymmetry(dtype)) {}

  /// Leaves the results in `y`. Returns 1 if the matrix is plain, and otherwise 0.
  T run(Algebra algebra) {
    if (algebra >= Algebra::inverse) {
      columns_ = algebra >= Algebra::det ? 0 : order_;
      for (Index i = 0; i < order_ * columns_; ++i) {
        y_[i] = T(i % (order_ + 1) == 0 && algebra != Algebra::cholesky ? 1 : 0);
      }
    }
    if (algebra == Algebra::cholesky) {
      factorise();
    } else if (algebra == Algebra::solve_lower || algebra == Algebra::solve_upper) {
      for (Index k = 0; k < order_; ++k) {
        require(a(k, k) != T(0));
      }
      substitute(algebra == Algebra::solve_lower);
    } else {
      const T determinant = eliminate();
      substitute(false);
      finish(algebra, determinant);
    }
    return is_plain_;
  }

 private:
  T& a(Index i, Index j) { return a_[(i * order_) + j]; }
  T& y(Index i, Index j) { return y_[(i * columns_) + j]; }

  void require(const auto& condition) {
    using rules::select;
    is_plain_ = select(condition, is_plain_, T(0));
  }

  /// Gauss's elimination with partial pivoting. Returns the determinant.
  T eliminate() {
    using rules::abs, rules::any, rules::select;
    T largest = abs(a_[0]);
    for (Index i = 1; i < order_ * order_; ++i) {
      largest = select(largest < abs(a_[i]), abs(a_[i]), largest);
    }
    T determinant(1);
    T share(1);  // Of the largest determinant that elements of this size could have, roughly.
    for (Index k = 0; k < order_; ++k) {
      for (Index i = k + 1; i < order_; ++i) {
        if (const auto swaps = abs(a(k, k)) < abs(a(i, k)); any(swaps)) {
          swap_where(swaps, &a(k, k), &a(i, k), order_ - k);
          swap_where(swaps, y_ + (k * columns_), y_ + (i * columns_), columns_);
          determinant = select(swaps, -determinant, determinant);
        }
      }
      determinant = determinant * a(k, k);
      share = share * largest;
      for (Index i = k + 1; i < order_; ++i) {
        const T factor = a(i, k) / a(k, k);
        for (Index j = k + 1; j < order_; ++j) {
          a(i, j) = a(i, j) - (factor * a(k, j));
        }
        for (Index j = 0; j < columns_; ++j) {
          y(i, j) = y(i, j) - (factor * y(k, j));
        }
      }
    }
    // Then the condition is below 10¹⁴, and no product of eight elements leaves the range. Every
    // element goes into the determinant, and so a NaN fails.
    require(T(1e-9) * share < abs(determinant));
    require(T(1e-30) < largest);
    require(largest < T(1e30));
    return determinant;
  }

  static void swap_where(const auto& swaps, T* first, T* second, Index count) {
    using rules::select;
    for (Index j = 0; j < count; ++j) {
      const T kept = first[j];
      first[j] = select(swaps, second[j], kept);
      second[j] = select(swaps, kept, second[j]);
    }
  }

  void substitute(bool is_lower) {
    for (Index done = 0; done < order_; ++done) {
      const Index i = is_lower ? done : order_ - 1 - done;
      for (Index j = 0; j < columns_; ++j) {
        for (Index p = is_lower ? 0 : i + 1; p < (is_lower ? i : order_); ++p) {
          y(i, j) = y(i, j) - (a(i, p) * y(p, j));
        }
        y(i, j) = y(i, j) / a(i, i);
      }
    }
  }

  void finish(Algebra algebra, const T& determinant) {
    using rules::abs, rules::log;
    if (algebra == Algebra::det) {
      y_[0] = determinant;
    } else if (algebra == Algebra::slogdet) {
      y_[0] = rules::signum(determinant);
      y_[1] = log(abs(determinant));
    }
    for (Index i = 0; i < order_ && algebra == Algebra::cofactors; ++i) {
      for (Index j = 0; j <= i; ++j) {
        const T above = y(j, i);
        y(j, i) = determinant * y(i, j);
        y(i, j) = determinant * above;
      }
    }
  }

  void factorise() {
    using rules::abs, rules::sqrt;
    for (Index i = 0; i < order_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        T rest = i == j ? a(i, i) : (a(i, j) / T(2)) + (a(j, i) / T(2));
        if (j < i) {
          require(abs(a(i, j) - a(j, i)) <= T(asymmetry_) * a(i, i));
        }
        for (Index p = 0; p < j; ++p) {
          rest = rest - (y(i, p) * y(j, p));
        }
        y(i, j) = i == j ? sqrt(rest) : rest / y(j, j);
      }
      require(T(0) < y(i, i));
      require(y(i, i) < T(std::numeric_limits<double>::infinity()));
    }
  }

  T* a_;
  T* y_;
  Index order_;
  Index columns_;
  double asymmetry_;
  T is_plain_{1};
};

/// The results for a batch of real matrices, in their dtype, if each is small and plain. For a
/// solve, `b` has the same dtype and batch axes. The two results of `slogdet` are a last axis.
std::optional<Array> try_small(Algebra algebra, const Array& a, const Array& b = {});

}  // namespace xtape::kernels
