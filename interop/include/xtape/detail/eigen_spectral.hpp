#pragma once

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
#include <xtape/derivatives.hpp>
#include <xtape/detail/eigen_conversions.hpp>
#include <xtape/detail/eigen_zeros.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/ops.hpp>

// Eigen's spectral decompositions iterate until their values settle, which for a diagonal matrix is
// at once, whatever the derivatives do. For `Real` they are therefore xtape's own ops, with the
// signs that Eigen gives for `double`.
// NOLINTBEGIN(readability-identifier-naming): Eigen's names.
namespace xtape::detail {

template <class M>
Tensor matrix_tensor(const M& matrix) {
  return to_tensor(Eigen::Matrix<typename M::Scalar, Eigen::Dynamic, Eigen::Dynamic>(matrix));
}

/// For each column, the sign that makes it point the way of the same column of `model`.
inline Tensor signs_like(const Tensor& columns, const Eigen::MatrixXd& model) {
  return where(sum(stop_gradient(columns) * to_tensor(model), 0) < 0, -1.0, 1.0);
}

template <class Matrix, int Options>
class RealSvd {
  static constexpr int kRows = Matrix::RowsAtCompileTime;
  static constexpr int kColumns = Matrix::ColsAtCompileTime;
  static constexpr bool kIsFixed = kRows != Eigen::Dynamic && kColumns != Eigen::Dynamic;
  static constexpr bool kIsThin = (Options & (Eigen::ComputeThinU | Eigen::ComputeThinV)) != 0;
  template <int Size>
  using Basis = Eigen::Matrix<Real, Size, kIsFixed && !kIsThin ? Size : Eigen::Dynamic>;

 public:
  using MatrixType = Matrix;
  using Scalar = Real;
  using RealScalar = Real;
  using MatrixUType = Basis<kRows>;
  using MatrixVType = Basis<kColumns>;
  using SingularValuesType =
      Eigen::Matrix<Real, kIsFixed ? std::min(kRows, kColumns) : Eigen::Dynamic, 1>;

  RealSvd() = default;
  RealSvd(Eigen::Index /*rows*/, Eigen::Index /*columns*/, unsigned options = Options)
      : options_(options) {}
  template <class Derived>
  explicit RealSvd(const Eigen::MatrixBase<Derived>& a, unsigned options = Options) {
    compute(a, options);
  }

  template <class Derived>
  RealSvd& compute(const Eigen::MatrixBase<Derived>& a) {
    return compute(a, options_);
  }
  template <class Derived>
  RealSvd& compute(const Eigen::MatrixBase<Derived>& a, unsigned options) {
    options_ = options;
    a_ = matrix_tensor(a);
    const Eigen::MatrixXd plain = to_eigen<double>(a_);
    if (!plain.allFinite()) {
      return refuse_input();
    }
    info_ = Eigen::Success;
    const bool is_full = (options & (Eigen::ComputeFullU | Eigen::ComputeFullV)) != 0;
    const auto [model_u, model_v] = is_full
                                        ? bases<Eigen::ComputeFullU | Eigen::ComputeFullV>(plain)
                                        : bases<Eigen::ComputeThinU | Eigen::ComputeThinV>(plain);
    const auto [u, s, vh] = svd(a_);
    const Tensor signs = signs_like(u, model_u.leftCols(s.size()));
    values_ = to_eigen<Real>(s);
    if (computeU()) {
      u_ = completed(u * signs, model_u, (options & Eigen::ComputeFullU) != 0);
    }
    if (computeV()) {
      v_ = completed(transpose(vh) * signs, model_v, (options & Eigen::ComputeFullV) != 0);
    }
    return *this;
  }

  [[nodiscard]] const SingularValuesType& singularValues() const { return values_; }
  [[nodiscard]] const MatrixUType& matrixU() const { return u_; }
  [[nodiscard]] const MatrixVType& matrixV() const { return v_; }
  [[nodiscard]] bool computeU() const {
    return (options_ & (Eigen::ComputeFullU | Eigen::ComputeThinU)) != 0;
  }
  [[nodiscard]] bool computeV() const {
    return (options_ & (Eigen::ComputeFullV | Eigen::ComputeThinV)) != 0;
  }
  [[nodiscard]] Eigen::Index rows() const { return a_.shape(0); }
  [[nodiscard]] Eigen::Index cols() const { return a_.shape(1); }
  [[nodiscard]] Eigen::ComputationInfo info() const { return info_; }

  RealSvd& setThreshold(const Real& threshold) {
    threshold_ = threshold.value();
    return *this;
  }
  RealSvd& setThreshold(Eigen::Default_t /*default*/) {
    threshold_.reset();
    return *this;
  }
  [[nodiscard]] Real threshold() const {
    return threshold_.value_or(0x1p-52 * static_cast<double>(values_.size()));
  }
  [[nodiscard]] Eigen::Index rank() const {
    return values_.size() == 0 ? 0 : (values_.array() > threshold() * values_(0)).count();
  }
  [[nodiscard]] Eigen::Index nonzeroSingularValues() const {
    return (values_.array() > Real(0)).count();
  }

  template <class Derived>
  [[nodiscard]] Eigen::Matrix<Real, kColumns, Derived::ColsAtCompileTime> solve(
      const Eigen::MatrixBase<Derived>& b) const {
    return to_eigen<Real>(matmul(pinv(a_, threshold().value()), matrix_tensor(b)));
  }

 private:
  RealSvd& refuse_input() {
    const Eigen::Index count = std::min(rows(), cols());
    const Real unknown = std::numeric_limits<Real>::quiet_NaN();
    info_ = Eigen::InvalidInput;
    values_ = SingularValuesType::Constant(count, unknown);
    u_.setConstant(
        rows(),
        MatrixUType::ColsAtCompileTime != Eigen::Dynamic || (options_ & Eigen::ComputeFullU) != 0
            ? rows()
            : count,
        unknown);
    v_.setConstant(
        cols(),
        MatrixVType::ColsAtCompileTime != Eigen::Dynamic || (options_ & Eigen::ComputeFullV) != 0
            ? cols()
            : count,
        unknown);
    return *this;
  }

  template <int Wanted>
  static std::pair<Eigen::MatrixXd, Eigen::MatrixXd> bases(const Eigen::MatrixXd& a) {
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
    const Eigen::JacobiSVD<Eigen::MatrixXd, Wanted> model(a);
#else
    const Eigen::JacobiSVD<Eigen::MatrixXd> model(a, Wanted);
#endif
    return {model.matrixU(), model.matrixV()};
  }

  /// A full basis goes on with the model's columns. One such column is fixed by the others, but
  /// several may be any basis of their span, and so have no derivative.
  [[nodiscard]] static Eigen::MatrixX<Real> completed(const Tensor& thin,
                                                      const Eigen::MatrixXd& model, bool is_full) {
    if (!is_full || thin.shape(0) == thin.shape(1)) {
      return to_eigen<Real>(thin);
    }
    Tensor rest = to_tensor(Eigen::MatrixXd(model.rightCols(thin.shape(0) - thin.shape(1))));
    // Below full rank the model's thin columns may span another space than these.
    if (const Tensor known = stop_gradient(thin);
        max(abs(matmul(known, rest, {.transpose_a = true}))) > 1e-10) {
      const Tensor basis = qr(pad(known, {{0, 0}, {0, rest.shape(1)}})).q;
      rest = slice(basis, {0, thin.shape(1)}, rest.shape());
    }
    if (rest.shape(1) == 1) {
      rest -= matmul(thin, matmul(thin, rest, {.transpose_a = true}));
      rest /= norm(rest);
    } else {
      mark_unrecorded(
          {&rest, 1}, thin,
          "JacobiSVD: the columns of a full basis past the thin one have no derivative");
    }
    return to_eigen<Real>(concat({thin, rest}, 1));
  }

  unsigned options_ = Options;
  Eigen::ComputationInfo info_ = Eigen::Success;
  std::optional<double> threshold_;
  Tensor a_;
  SingularValuesType values_;
  MatrixUType u_;
  MatrixVType v_;
};

}  // namespace xtape::detail

namespace Eigen {

template <class Matrix, int Options>
  requires xtape::detail::HasRealScalar<Matrix>
class JacobiSVD<Matrix, Options> : public xtape::detail::RealSvd<Matrix, Options> {
 public:
  using xtape::detail::RealSvd<Matrix, Options>::RealSvd;
};

#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
template <class Matrix, int Options>
  requires xtape::detail::HasRealScalar<Matrix>
class BDCSVD<Matrix, Options> : public xtape::detail::RealSvd<Matrix, Options> {
 public:
  using xtape::detail::RealSvd<Matrix, Options>::RealSvd;
};
#else
template <class Matrix>
  requires xtape::detail::HasRealScalar<Matrix>
class BDCSVD<Matrix> : public xtape::detail::RealSvd<Matrix, 0> {
 public:
  using xtape::detail::RealSvd<Matrix, 0>::RealSvd;
};
#endif

template <class M>
  requires xtape::detail::HasRealScalar<M>
class SelfAdjointEigenSolver<M> {
 public:
  using MatrixType = M;
  using Scalar = xtape::Real;
  using RealScalar = xtape::Real;
  using EigenvectorsType = Matrix<Scalar, M::RowsAtCompileTime, M::ColsAtCompileTime>;
  using RealVectorType = Matrix<Scalar, M::RowsAtCompileTime, 1>;

  SelfAdjointEigenSolver() = default;
  explicit SelfAdjointEigenSolver(Index /*size*/) {}
  template <class Derived>
  explicit SelfAdjointEigenSolver(const EigenBase<Derived>& a, int options = ComputeEigenvectors) {
    compute(a, options);
  }

  /// It reads the lower triangle.
  template <class Derived>
  SelfAdjointEigenSolver& compute(const EigenBase<Derived>& a, int options = ComputeEigenvectors) {
    const MatrixX<Scalar> given = a.derived();
    a_ = xtape::to_tensor(MatrixX<Scalar>(given.template selfadjointView<Lower>()));
    const auto [values, vectors] = xtape::eigh(a_);
    m_eivalues = xtape::to_eigen<Scalar>(values);
    if ((options & ComputeEigenvectors) != 0) {
      using Plain = Matrix<double, M::RowsAtCompileTime, M::ColsAtCompileTime>;
      const SelfAdjointEigenSolver<Plain> model(xtape::to_eigen<double>(a_));
      m_eivec = xtape::to_eigen<Scalar>(vectors *
                                        xtape::detail::signs_like(vectors, model.eigenvectors()));
    }
    return *this;
  }
  SelfAdjointEigenSolver& computeDirect(const M& a, int options = ComputeEigenvectors) {
    return compute(a, options);
  }

  [[nodiscard]] const RealVectorType& eigenvalues() const { return m_eivalues; }
  [[nodiscard]] const EigenvectorsType& eigenvectors() const { return m_eivec; }
  [[nodiscard]] ComputationInfo info() const { return Success; }
  [[nodiscard]] M operatorSqrt() const { return power(0.5); }
  [[nodiscard]] M operatorInverseSqrt() const { return power(-0.5); }

 protected:
  // The generalised solver, which derives from this, names these.
  EigenvectorsType m_eivec;
  RealVectorType m_eivalues;

 private:
  [[nodiscard]] M power(double exponent) const {
    return xtape::to_eigen<Scalar>(
        xtape::matrix_function(a_, [=](const xtape::Tensor& w) { return pow(w, exponent); }));
  }

  xtape::Tensor a_;
};

}  // namespace Eigen
// NOLINTEND(readability-identifier-naming)
