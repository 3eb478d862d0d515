// Fits a camera's pose, through a model in Eigen that knows nothing of xtape.

#include <iostream>
#include <xtape/core.hpp>
#include <xtape/eigen.hpp>

#include "pose_model.hpp"

using xtape::Tensor;

int main() {
  const Eigen::Matrix3Xd points =
      xtape::to_eigen<double>(xtape::random_normal({3, 30}, /*seed=*/1));
  const std::vector<double> truth = {0.1, -0.2, 0.05, 0.3, -0.1, 6};
  const Tensor seen = Tensor(project(truth, points)) + xtape::random_normal({60}, 2, 0, 0.3);

  const auto residuals = [&](const Tensor& pose) { return project(reals(pose), points) - seen; };
  const xtape::Fit fit = xtape::least_squares(residuals, {0, 0, 0, 0, 0, 5.0});
  std::cout << fit.reason << "\npose  " << fit.x << "\nerror " << fit.standard_errors << '\n';
  return fit.converged && all(abs(fit.x - Tensor(truth)) < 4 * fit.standard_errors) ? 0 : 1;
}
