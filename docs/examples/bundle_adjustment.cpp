// Refines the cameras and points of a scene. `least_squares` finds the sparsity itself.
//
//   ./run docs/examples/bundle_adjustment.cpp scene.txt [the known minimum]

#include <format>
#include <iostream>
#include <xtape/core.hpp>

#include "mapped_scene.hpp"

int main(int argc, char** argv) try {
  if (argc < 2) {
    throw std::runtime_error("usage: bundle_adjustment SCENE [MINIMUM]");
  }
  const Scene scene(argv[1]);
  const xtape::Fit fit =
      xtape::least_squares(mapped_residuals(scene), scene.start, {.covariance = false});
  std::cout << fit.reason
            << std::format(" after {} iterations, at a sum of squares of {:.10g}\n", fit.iterations,
                           fit.value);
  return fit.converged && (argc == 2 || std::abs((fit.value / std::stod(argv[2])) - 1) < 1e-8) ? 0
                                                                                               : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
