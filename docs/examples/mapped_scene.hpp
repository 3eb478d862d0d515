#pragma once

#include <xtape/core.hpp>

#include "scene.hpp"

/// The residuals of a scene, as one observation that is mapped over all.
inline xtape::Function mapped_residuals(const Scene& scene) {
  using Reals = std::vector<xtape::Real>;
  using xtape::Tensor;
  std::vector<xtape::Index> starts;
  std::vector<double> seen;
  for (const Scene::Observation& o : scene.observations) {
    starts.insert(starts.end(),
                  {static_cast<xtape::Index>(o.camera), static_cast<xtape::Index>(o.point)});
    seen.insert(seen.end(), o.pixel.begin(), o.pixel.end());
  }
  const std::vector<Tensor> firsts = unpack(reshape(Tensor(starts), {-1, 2, 1}), 1);
  const auto misses = xtape::vmap(
      [focal = scene.focal_length](const Reals& camera, const Reals& point, const Reals& pixel) {
        const std::array<xtape::Real, 2> at = project(camera.data(), point.data());
        return Reals{(focal * at[0]) - pixel[0], (focal * at[1]) - pixel[1]};
      });
  return [=, cameras = firsts[0] + xtape::arange(6), points = firsts[1] + xtape::arange(3),
          pixels = reshape(Tensor(seen), {-1, 2})](const Tensor& x) {
    return misses(gather(x, cameras), gather(x, points), pixels);
  };
}
