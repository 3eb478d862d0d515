#include <Eigen/Dense>
#include <boost/math/distributions/normal.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/tools/roots.hpp>
#include <xtape/eigen.hpp>

#include "../support/testing.hpp"

namespace xtape::testing {
namespace {

using Matrix = Eigen::MatrixX<Real>;

void check_across(const Function& f, const Tensor& x, const Tensor& slopes) {
  {
    Tape tape;
    tape.watch(x);
    f(x);
    CHECK_FALSE(tape.ties().empty());
  }
  CHECK_THAT(jacobian(across_ties(f))(x), IsClose(slopes, {.relative = 1e-5, .absolute = 1e-6}));
}

Tensor rotation_vector(const Tensor& v) {
  const Eigen::AngleAxis<Real> turn(
      Eigen::Quaternion<Real>(1, Real(v(0)), Real(v(1)), Real(v(2))).normalized());
  return to_tensor(Eigen::Vector3<Real>(turn.angle() * turn.axis()));
}

}  // namespace

TEST_CASE("the shortcuts of Boost.Math show as ties, and are right across them") {
  namespace math = boost::math;
  check_across(
      [](const Tensor& x) -> Tensor { return cdf(math::normal_distribution<Real>(), Real(x)); },
      0.0, 0.398942);
  check_across([](const Tensor& x) -> Tensor { return math::tgamma(Real(x)); }, 3.0, 1.845569);
  check_across([](const Tensor& a) -> Tensor { return math::ibeta(Real(a), Real(3), Real(0.4)); },
               2.0, -0.240869);
  check_across(
      [](const Tensor& a) -> Tensor {
        const auto cubic = [&](const Real& x) {
          return std::pair((x * x * x) - Real(a), 3 * x * x);
        };
        return math::tools::newton_raphson_iterate(cubic, Real(1), Real(0), Real(2), 50);
      },
      1.0, 1.0 / 3);
}

TEST_CASE("so do those of Eigen") {
  check_across(rotation_vector, zeros({3}), 2 * eye(3));
  const Fit fit = least_squares(
      [](const Tensor& v) { return rotation_vector(v) - Tensor{0.3, 0.0, 0.0}; }, zeros({3}));
  CHECK(fit.converged);
  CHECK_THAT(fit.x, IsClose({0.151135, 0.0, 0.0}, {.absolute = 1e-6}));
  check_across([](const Tensor& a) -> Tensor { return to_eigen<Real>(a).determinant(); },
               {{0.0, 3.0}, {0.0, 5.0}}, {{5.0, 0.0}, {-3.0, 0.0}});
  check_across(
      [](const Tensor& x) -> Tensor {
        Eigen::JacobiRotation<Real> rotation;
        rotation.makeGivens(2, Real(x));
        return rotation.s();
      },
      0.0, -0.5);
  check_across(
      [](const Tensor& x) -> Tensor {
        Eigen::LLT<Matrix> factors(Matrix::Identity(2, 2));
        return factors.rankUpdate(Eigen::Vector2<Real>(Real(x), 1)).matrixLLT()(1, 0);
      },
      0.0, 1.0);
}

TEST_CASE("Eigen's SVD on Real treats a deficient or broken matrix as on double") {
  const Tensor a = expand_dims(Tensor{1.0, 2.0, 3.0, 4.0}, 1) * Tensor{1.0, 2.0};
  Tape tape;
  tape.watch(a);
  Eigen::JacobiSVD<Matrix> factors(to_eigen<Real>(a), Eigen::ComputeFullU | Eigen::ComputeFullV);
  const Tensor u = to_tensor(factors.matrixU());
  CHECK_THAT(matmul(u, transpose(u)), IsClose(eye(4), {.absolute = 1e-14}));
  factors.setThreshold(Eigen::Default);
  CHECK_THAT(to_tensor(Eigen::VectorX<Real>(factors.solve(Eigen::VectorX<Real>::Ones(4)))),
             IsClose(Tensor{1.0, 2.0} / 15));
  CHECK(Eigen::JacobiSVD<Matrix>(to_eigen<Real>(a * kNan)).info() == Eigen::InvalidInput);
}

}  // namespace xtape::testing
