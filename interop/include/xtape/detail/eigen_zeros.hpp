#pragma once

#include <Eigen/SparseCore>
#include <xtape/detail/eigen_traits.hpp>

// Eigen skips work on entries whose value is zero. A tracked zero still has a derivative, so these
// hooks and specialisations keep it in.
// NOLINTBEGIN(readability-identifier-naming): Eigen's names.
namespace xtape::detail {

inline bool is_tracked(const Real& x) { return x.parts().id != 0; }

}  // namespace xtape::detail

namespace Eigen {

// Dense triangular solves.
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
template <>
struct internal::is_identically_zero_impl<xtape::Real> {
  static bool run(const xtape::Real& x) { return !xtape::detail::is_tracked(x) && x == 0; }
};
#else
template <>
inline bool numext::not_equal_strict(const xtape::Real& x, const xtape::Real& y) {
  return xtape::detail::is_tracked(x) || x != y;
}
#endif

// Sparse triangular solves by columns. Those by rows skip nothing.
#define XTAPE_SOLVE_BY_ROWS(Triangle)                                                          \
  template <class Lhs, class Rhs, int Mode>                                                    \
    requires xtape::detail::HasRealScalar<Rhs>                                                 \
  struct internal::sparse_solve_triangular_selector<Lhs, Rhs, Mode, Triangle, ColMajor> {      \
    static void run(const Lhs& triangle, Rhs& x) {                                             \
      using ByRows = SparseMatrix<typename Lhs::Scalar, RowMajor, typename Lhs::StorageIndex>; \
      sparse_solve_triangular_selector<ByRows, Rhs, Mode, Triangle, RowMajor>::run(            \
          ByRows(triangle), x);                                                                \
    }                                                                                          \
  };
XTAPE_SOLVE_BY_ROWS(Lower)
XTAPE_SOLVE_BY_ROWS(Upper)
#undef XTAPE_SOLVE_BY_ROWS

/// Every QR decomposition leaves a reflection out if the tail of its column has a squared norm of
/// zero, and that tail is a block of this type. Where it is tracked, the smallest norm that Eigen
/// does not take for zero keeps the reflection in. The signs in Q and R are then those that a
/// matrix next to this one has.
template <class Column, int Size>
  requires xtape::detail::HasRealScalar<Column> &&
           requires(const Column& block) { block.startRow(); }
class VectorBlock<const Column, Size>
    : public Block<const Column, internal::traits<Column>::Flags & RowMajorBit ? 1 : Size,
                   internal::traits<Column>::Flags & RowMajorBit ? Size : 1> {
  static constexpr bool kIsRow = (internal::traits<Column>::Flags & RowMajorBit) != 0;

 public:
  using Base = Block<const Column, kIsRow ? 1 : Size, kIsRow ? Size : 1>;

  VectorBlock(const Column& column, Index start, Index size = Size)
      : Base(column, kIsRow ? 0 : start, kIsRow ? start : 0, kIsRow ? 1 : size, kIsRow ? size : 1),
        follows_pivot_(start == 1 && size == column.size() - 1 && abs(column.coeff(0)) > 1e-140) {}

  [[nodiscard]] xtape::Real squaredNorm() const {
    const xtape::Real sum = Base::squaredNorm();
    const bool is_kept = follows_pivot_ && xtape::detail::is_tracked(sum) && sum == 0;
    return is_kept ? sum + (2 * std::numeric_limits<double>::min()) : sum;
  }

 private:
  bool follows_pivot_;
};

}  // namespace Eigen
// NOLINTEND(readability-identifier-naming)
