// fuzz COUNT [SEED]: checks the gradients of random programs against differences. It then finds
// them in every other way that xtape has, and within features that must not change them. A failure
// prints the program as C++.

#include <iostream>
#include <map>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/loops.hpp>

#include "program.hpp"

namespace xtape::testing {
namespace {

/// A program as a scalar function of one vector.
class Loss {
 public:
  explicit Loss(const Program& program, std::string* feature_log = nullptr)
      : program_(program), log_(feature_log) {}

  [[nodiscard]] Tensor start() const {
    return concat({reshape(program_.inputs()[0], {-1}), reshape(program_.inputs()[1], {-1})});
  }
  Tensor operator()(const Tensor& x) const {
    const std::array inputs{reshape(slice(x, {0}, {x.size() - 1}), program_.inputs()[0].shape()),
                            x(-1)};
    const Tensors y = log_ != nullptr ? program_.with_features(inputs, *log_) : program_(inputs);
    return sum(y[0] * random_normal(y[0].shape(), 1)) + sum(y[1]);
  }

 private:
  const Program& program_;
  std::string* log_;
};

void expect(std::string_view way, const Tensor& found, const Tensor& expected) {
  const double size = max(where(isfinite(expected), abs(expected), 0.0)).item();
  const std::string fault =
      describe_difference(found, expected, {.relative = 1e-9, .absolute = 1e-10 * (1 + size)});
  if (!fault.empty()) {
    throw Error(kernels::text(way, ": ", fault));
  }
}

template <class Scope>
Tensor gradient_within(const Loss& loss) {
  const Scope scope;
  return grad(loss)(loss.start());
}

void check_sweeps(const Loss& loss, const Tensor& expected) {
  const Tensor x = loss.start();
  expect("by the reverse sweep", grad(loss)(x), expected);
  expect("within a tape", gradient_within<Tape>(loss), expected);
  expect("within a profiler", gradient_within<Profiler>(loss), expected);
  expect("by the forward sweep", jvp(loss, x, cos(x)), sum(expected * cos(x)));
  Tape outer;
  outer.watch(x);
  expect("within a tape that watches", grad(loss)(x), expected);
}

/// The replays get new inputs, near enough for the ops to stay within their domains.
void check_programs(const Loss& loss) {
  const Tensor points = loss.start() * (1 + (1e-3 * random_normal({3, loss.start().size()}, 2)));
  const auto compiled = compile(value_and_grad(loss));
  Tensors gradients;
  for (const Tensor& x : unpack(points)) {
    const auto [value, gradient] = value_and_grad(loss)(x);
    const auto replayed = compiled(x);
    expect("the compiled value", replayed.first, value);
    expect("the compiled gradient", replayed.second, gradient);
    gradients.push_back(gradient);
  }
  expect("vmap of grad", vmap(grad(loss))(points), pack(gradients));
  expect("grad of vmap", grad(vmap(loss))(points), pack(gradients));
}

/// Throws what is wrong with the program's gradients.
void check_program(const Program& program, long seed, std::map<Verdict, long>& verdicts,
                   std::string& features) {
  const GradientReport report = detail::check(std::cref(program), program.inputs(), {});
  ++verdicts[report.verdict];
  if (report.verdict == Verdict::wrong) {
    throw Error(kernels::text(report));
  }
  // At a kink or a jump, rounding may rightly tip two ways of computing to different sides.
  if (report.verdict != Verdict::correct) {
    return;
  }
  const Loss plain(program);
  const Tensor expected = grad(plain)(plain.start());
  for (const std::string_view set : kernels::available_instruction_sets()) {
    kernels::use_instruction_set(set);
    expect(set, grad(plain)(plain.start()), expected);
  }
  const Loss loss = seed % 2 == 0 ? plain : Loss(program, &features);
  check_sweeps(loss, expected);
  check_programs(loss);
}

int fuzz(long count, long first_seed) {
  std::map<Verdict, long> verdicts;
  long failed = 0;
  for (long seed = first_seed; seed < first_seed + count; ++seed) {
    const Program program(seed);
    std::string features;
    try {
      check_program(program, seed, verdicts, features);
    } catch (const Error& error) {
      ++failed;
      std::cout << "/* seed " << seed << ": " << error.what()
                << "\n   features: " << features.substr(0, 200) << " */\n"
                << program.code() << std::flush;
    }
  }
  std::cout << count << " programs, " << failed << " with a fault; verdicts:";
  for (const auto& [verdict, times] : verdicts) {
    std::cout << ' ' << times << ' ' << verdict;
  }
  std::cout << '\n';
  // A checker that could decide nothing would otherwise pass.
  return failed == 0 && verdicts[Verdict::inconclusive] <= 1 + (count / 20) ? 0 : 1;
}

}  // namespace
}  // namespace xtape::testing

int main(int argc, char** argv) {
  const long count = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 0;
  if (count < 1) {
    std::cerr << "usage: fuzz COUNT [SEED]\n";
    return 2;
  }
  return xtape::testing::fuzz(count, argc > 2 ? std::strtol(argv[2], nullptr, 10) : 0);
}
