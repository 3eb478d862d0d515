// Times a function and its gradient with Google Benchmark, and shows where the time goes.

#include <benchmark/benchmark.h>

#include <xtape/xtape.hpp>

using xtape::Tensor;

namespace {

Tensor energy(const Tensor& x) {
  return sum(square(x(xt::range(1, x.size())) - x(xt::range(0, -1)))) - sum(cos(x));
}

void forward(benchmark::State& state) {
  const Tensor x = xtape::random_normal({state.range()}, /*seed=*/1);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(energy(x));
  }
}

void value_and_gradient(benchmark::State& state) {
  const Tensor x = xtape::random_normal({state.range()}, /*seed=*/1);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(xtape::value_and_grad(energy)(x));
  }
}

}  // namespace

BENCHMARK(forward)->Arg(100)->Arg(100'000);
BENCHMARK(value_and_gradient)->Arg(100)->Arg(100'000);

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();

  const Tensor x = xtape::random_normal({100'000}, /*seed=*/1);
  const xtape::Profiler profiler;
  xtape::grad(energy)(x);
  std::cout << '\n' << profiler;
}
