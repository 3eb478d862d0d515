#include <cppad/cppad.hpp>

#include "scalar_workloads.hpp"

namespace bench {
namespace {

using Variables = std::vector<CppAD::AD<double>>;

template <class F>
auto gradient_step(Vector start, F f) {
  return [start = std::move(start), f] {
    Variables x(start.begin(), start.end());
    CppAD::Independent(x);
    CppAD::ADFun<double> function(x, Variables{f(x)});
    return function.Reverse(1, Vector{1.0});
  };
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using bench::Index;
  using bench::Variables;
  CppAD::thread_alloc::hold_memory(true);  // As CppAD's manual advises, for speed.
  const auto as_it_is = [](bench::Vector gradient) { return gradient; };
  bench::add("rosenbrock", {1000}, as_it_is, [](Index n) {
    return bench::gradient_step(bench::wave(n, 0), bench::rosenbrock<Variables>);
  });
  bench::add("scalar_ode", {10'000}, as_it_is, [](Index n) {
    return bench::gradient_step(
        {0.5, 0.3}, [n](const Variables& x) { return bench::scalar_ode(x[0], x[1], n); });
  });
  return bench::run(argc, argv);
}
