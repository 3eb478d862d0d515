#include "../../docs/examples/cart_pole.hpp"
#include "../../docs/examples/mapped_scene.hpp"
#include "large_problems.hpp"
#include "xtape_worker.hpp"

namespace bench {
namespace {

xtape::SparseTensor laplacian(Index size) {
  std::vector<Index> places;
  Vector values;
  each_laplacian_entry(size, [&](Index row, Index column, double value) {
    places.insert(places.end(), {row, column});
    values.push_back(value);
  });
  return {reshape(Tensor(places), {-1, 2}), values,
          xtape::Dims::filled(2, side_of(size) * side_of(size))};
}

/// As many copies of the scene as have this many observations.
Scene scene_of_size(Index observations) {
  const Scene one(kScenePath);
  Scene all = one;
  while (std::ssize(all.observations) < observations) {
    for (const Scene::Observation& o : one.observations) {
      all.observations.push_back(
          {o.camera + all.start.size(), o.point + all.start.size(), o.pixel});
    }
    all.start.insert(all.start.end(), one.start.begin(), one.start.end());
  }
  return all;
}

Tensor reaction(const Tensor& u) {
  const Tensor wide = pad(u, {{1, 1}});
  const auto n = static_cast<double>(u.size());
  return slice(wide, {0}, {u.size()}) - (2.0 * u) + slice(wide, {2}, {u.size()}) +
         (exp(u) / (n * n));
}

}  // namespace

void add_large_problems() {
#ifdef XTAPE_HAS_IPOPT
  add(
      "cart_pole", {50}, [](double effort) { return Vector{effort}; },
      [](Index intervals) { return [=] { return cart_pole::swing_up(intervals).value; }; });
#endif
  if (std::filesystem::exists(kScenePath)) {
    add("mapped_bundle_adjustment", {16'718}, numbers, [](Index n) {
      const Scene scene = scene_of_size(n);
      return [f = mapped_residuals(scene), start = Tensor(scene.start)] {
        return Tensor(xtape::least_squares(f, start, {.covariance = false}).value);
      };
    });
    add("bundle_adjustment", {16'718}, numbers, [](Index n) {
      return [scene = scene_of_size(n)] {
        return Tensor(xtape::least_squares(
                          [&](const std::vector<xtape::Real>& x) { return scene.residuals(x); },
                          scene.start, {.covariance = false})
                          .value);
      };
    });
  }
  add("reaction_value", {100'000}, numbers,
      [](Index n) { return [u = data({n}, 0)] { return reaction(u); }; });
  add("reaction_jacobian", {100'000}, numbers, [](Index n) {
    return [f = xtape::sparse_jacobian(reaction), u = data({n}, 0)] { return f(u).values(); };
  });
  add("reaction_root", {100'000}, numbers,
      [](Index n) { return [n] { return xtape::find_root(reaction, xtape::zeros({n})); }; });
  add("sparse_solve", {90'000}, numbers, [](Index n) {
    return [a = laplacian(n)] {
      const Tensor b = xtape::ones({a.shape()[0]});
      return xtape::grad([&](const Tensor& values, const Tensor& side) {
        return sum(sparse_solve(a.with_values(values), side));
      })(a.values(), b)[1];
    };
  });
  add("sparse_product", {90'000}, numbers, [](Index n) {
    return [a = laplacian(n), x = data({side_of(n) * side_of(n)}, 0)] { return matmul(a, x); };
  });
}

}  // namespace bench
