#include "../../docs/examples/scene.hpp"
#include "for_double.hpp"
#include "xtape_worker.hpp"

namespace bench {

using xtape::Real;
using Reals = std::vector<Real>;

void add_workloads_on_reals() {
  for_double::add_all<Real>(
      "real_", [](Vector gradient) { return gradient; },
      [](const Vector& start, auto f) {
        return [=] {
          Reals x(start.begin(), start.end());
          xtape::Tape tape;
          tape.watch(x);
          return tape.gradient(f(x), x);
        };
      });
  for_double::add_all<Real>(
      "untaped_", [](Real y) { return Vector{y.value()}; },
      [](const Vector& start, auto f) {
        return [f, x = Reals(start.begin(), start.end())] { return f(x); };
      });
  for_double::add_all<Real>(
      "compiled_real_", [](const auto& both) { return numbers(both.second); },
      [](const Vector& start, auto f) {
        return compiled_step(xtape::value_and_grad(f), Tensor(start));
      });

  const auto seen = [](const Reals& x) {
    const std::array<Real, 2> pixel = project(x.data(), &x[6]);
    return Reals{pixel[0], pixel[1]};
  };
  add("camera_loop", {10'000}, numbers, [=](Index n) {
    return [=, all = data({n, 9}, 0)] {
      std::vector<Tensor> pixels = unpack(all);
      std::ranges::transform(pixels, pixels.begin(), xtape::Function(seen));
      return pack(pixels);
    };
  });
  add("camera_vmap", {10'000}, numbers,
      [=](Index n) { return [=, all = data({n, 9}, 0)] { return xtape::vmap(seen)(all); }; });
}

}  // namespace bench
