// Adjoints in plain C++, with one loop for each op.

#include <functional>
#include <numeric>
#include <xsimd/xsimd.hpp>

#include "harness.hpp"

namespace bench {
namespace {

/// `out = f(inputs...)`, a register at a time. The arrays have room for a whole last register.
template <class F, class... Inputs>
[[gnu::noinline]] void loop(Index size, double* out, F f, const Inputs*... inputs) {
  using Batch = xsimd::batch<double>;
  for (Index i = 0; i < size; i += Batch::size) {
    f(Batch::load_unaligned(inputs + i)...).store_unaligned(out + i);
  }
}

constexpr auto kAddProduct = [](auto sum, auto a, auto b) { return sum + (a * b); };

auto small_vector(Index steps) {
  return [steps, start = wave(8, 0), a = wave(8, 1), b = wave(8, 2),
          states = Vector(8 * (steps + 1)), squares = Vector(8 * steps)]() mutable {
    std::array<double, 8> t{};
    std::array<double, 8> s{};
    std::ranges::copy(start, states.begin());
    for (Index i = 0; i < steps; ++i) {
      double* y = &states[8 * i];
      loop(8, t.data(), std::multiplies(), a.data(), y);
      loop(8, &squares[8 * i], std::multiplies(), y, y);
      loop(8, s.data(), std::multiplies(), &squares[8 * i], b.data());
      loop(8, t.data(), std::minus(), t.data(), s.data());
      loop(8, t.data(), [](auto v) { return kStep * v; }, t.data());
      loop(8, y + 8, std::plus(), y, t.data());
    }
    std::vector<Vector> g{Vector(8, 1), Vector(8), Vector(8)};
    for (Index i = steps - 1; i >= 0; --i) {
      const double* y = &states[8 * i];
      loop(8, t.data(), [](auto v) { return kStep * v; }, g[0].data());
      loop(8, s.data(), std::negate(), t.data());
      loop(8, g[2].data(), kAddProduct, g[2].data(), s.data(), &squares[8 * i]);
      loop(8, s.data(), std::multiplies(), s.data(), b.data());
      loop(
          8, g[0].data(), [](auto sum, auto u, auto v) { return sum + (2.0 * u * v); }, g[0].data(),
          s.data(), y);
      loop(8, g[1].data(), kAddProduct, g[1].data(), t.data(), y);
      loop(8, g[0].data(), kAddProduct, g[0].data(), t.data(), a.data());
    }
    return g;
  };
}

auto elementwise(Index n) {
  const Index room = n + 8;
  return [n, x = wave(room, 0), w = wave(room, 1), b = wave(room, 2), t = Vector(room),
          e = Vector(room), p = Vector(room), g = std::vector(3, Vector(room))]() mutable {
    loop(n, t.data(), std::multiplies(), x.data(), w.data());
    loop(n, t.data(), std::plus(), t.data(), b.data());
    loop(n, t.data(), [](auto v) { return tanh(v); }, t.data());
    loop(n, e.data(), std::multiplies(), x.data(), x.data());
    loop(n, e.data(), std::negate(), e.data());
    loop(n, e.data(), [](auto v) { return exp(v); }, e.data());
    loop(n, p.data(), std::multiplies(), t.data(), e.data());
    benchmark::DoNotOptimize(std::reduce(p.begin(), p.begin() + n));
    loop(n, p.data(), std::multiplies(), t.data(), e.data());
    loop(n, p.data(), std::negate(), p.data());
    loop(n, g[0].data(), [](auto u, auto v) { return 2.0 * u * v; }, p.data(), x.data());
    loop(n, g[2].data(), [](auto u, auto v) { return u * (1.0 - (v * v)); }, e.data(), t.data());
    loop(n, g[1].data(), std::multiplies(), g[2].data(), x.data());
    loop(n, g[0].data(), kAddProduct, g[0].data(), g[2].data(), w.data());
    return std::array{std::span(g[0]).first(n), std::span(g[1]).first(n), std::span(g[2]).first(n)};
  };
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const auto joined = [](const auto& parts) {
    bench::Vector all;
    for (const auto& part : parts) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  };
  bench::add("small_vector", {1000}, joined, bench::small_vector);
  bench::add("elementwise", {100, 10'000, 1'000'000}, joined, bench::elementwise);
  return bench::run(argc, argv);
}
