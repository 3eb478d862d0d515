// Without <xtape/eigen.hpp>, Eigen skips the entries that are zero. That must show as a tie.

#include <Eigen/Cholesky>
#include <xtape/core.hpp>

int main() {
  using xtape::Real;
  using xtape::Tensor;
  const auto solved = [](const Tensor& b) -> Tensor {
    const Eigen::MatrixX<Real> a = Eigen::Vector2<Real>(2, 8).asDiagonal();
    const Eigen::VectorX<Real> x =
        a.llt().solve(Eigen::VectorX<Real>(Eigen::Vector2<Real>(Real(b), 3)));
    return x(0);
  };
  const Tensor b = 0.0;
  xtape::Tape tape;
  tape.watch(b);
  solved(b);
  return !tape.ties().empty() && abs(xtape::grad(xtape::across_ties(solved))(b) - 0.5).item() < 1e-6
             ? 0
             : 1;
}
