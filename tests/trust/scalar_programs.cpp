// scalar_programs COUNT [SEED]: runs random scalar programs as double, Real and Tensor. The values
// must agree to the bit, and the gradients to rounding, in each direction and in nested tapes.

#include <iostream>
#include <random>
#include <xtape/core.hpp>

namespace {

using xtape::Real;
using xtape::Tensor;

struct Step {
  unsigned op;
  std::size_t a;
  std::size_t b;
  double constant;
};

constexpr unsigned kOpCount = 20;

template <class T>
T apply_step(const Step& step, const T& a, const T& b) {
  using std::atan2, std::cos, std::erf, std::exp, std::fabs, std::floor, std::hypot, std::log1p,
      std::pow, std::sin, std::sqrt, std::tanh;
  switch (step.op) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return a / (1 + (b * b));
    case 4: return a * step.constant;
    case 5: return step.constant - a;
    case 6: return -a;
    case 7: return sin(a);
    case 8: return cos(a) * b;
    case 9: return exp(-(a * a));
    case 10: return tanh(a);
    case 11: return sqrt(1 + fabs(a));
    case 12: return log1p(a * a);
    case 13: return pow(2 + sin(a), tanh(b));
    case 14: return a > b ? a : T(b * 2);
    case 15: return a - floor(b);
    case 16: return hypot(a, b + 5);
    case 17: return atan2(a, 1 + (b * b)) + erf(b);
    case 18: return a * 0.0 + b;
    default: return a * 1e60 * 1e-60;
  }
}

template <class T>
T run(const std::vector<Step>& steps, std::vector<T> values) {
  for (const Step& step : steps) {
    values.push_back(apply_step(step, values[step.a], values[step.b]));
  }
  return values.back() + values[values.size() / 2];
}

bool agrees(std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto number = [&] { return static_cast<double>(engine() >> 11U) * 0x1p-51 - 2; };
  const std::vector<double> x{number(), number(), number()};
  std::vector<Step> steps(1 + (engine() % 12));
  for (std::size_t count = x.size(); Step& step : steps) {
    step = {static_cast<unsigned>(engine() % kOpCount), count - 1 - (engine() % 3),
            engine() % count, number()};
    ++count;
  }
  const auto on_reals = [&](const Tensor& v) -> Tensor { return run(steps, reals(v)); };
  const auto on_tensors = [&](const Tensor& v) { return run(steps, unpack(v)); };
  const auto [real_value, real_gradient] = xtape::value_and_grad(on_reals)(x);
  const auto [value, gradient] = xtape::value_and_grad(on_tensors)(x);
  const double rounding = 1e-11 * (1 + max(abs(gradient)).item());
  const auto is_small = [=](const Tensor& error) { return max(abs(error)).item() <= rounding; };
  const Tensor forward = xtape::jvp(on_reals, x, xtape::ones({3}));
  const xtape::Tape outer;
  return value.item() == run(steps, x) && real_value.item() == value.item() &&
         is_small(real_gradient - gradient) && is_small(forward - sum(gradient)) &&
         is_small(xtape::grad(on_reals)(x) - gradient);
}

}  // namespace

int main(int argc, char** argv) {
  const long count = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 0;
  const long first = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 0;
  long failed = 0;
  for (long seed = first; seed < first + count; ++seed) {
    if (!agrees(seed)) {
      std::cout << "seed " << seed << " disagrees\n";
      ++failed;
    }
  }
  std::cout << count << " programs, " << failed << " with a fault\n";
  return failed == 0 && count > 0 ? 0 : 1;
}
