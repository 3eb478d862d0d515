// fuzz COUNT [SEED]: checks random programs against differences, the two sinks against each other,
// and each instruction set against the others. A failure prints the program as C++.

#include <iostream>
#include <map>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/loops.hpp>

#include "program.hpp"

namespace xtape::testing {
namespace {

Tensor flat_gradient(const Program& program) {
  const auto [a, b] = grad([&](const Tensor& first, const Tensor& second) {
    const Tensors y = program(std::array{first, second});
    return sum(y[0] * random_normal(y[0].shape(), 1)) + sum(y[1]);
  })(program.inputs()[0], program.inputs()[1]);
  return concat({reshape(a, {-1}), reshape(b, {-1})});
}

/// What is wrong with the program's gradients, or nothing.
std::string find_fault(const Program& program, std::map<Verdict, long>& verdicts) {
  const GradientReport report = detail::check(std::cref(program), program.inputs(), {});
  ++verdicts[report.verdict];
  if (report.verdict != Verdict::correct) {
    // At a kink or a jump, rounding may rightly tip two ways of computing to different sides.
    return report.verdict == Verdict::wrong ? kernels::text(report) : "";
  }
  const Tensor expected = flat_gradient(program);
  const Tolerance rounding{.relative = 1e-9, .absolute = 1e-10 * (1 + max(abs(expected)).item())};
  for (const std::string_view set : kernels::available_instruction_sets()) {
    kernels::use_instruction_set(set);
    if (const std::string fault = describe_difference(flat_gradient(program), expected, rounding);
        !fault.empty()) {
      return kernels::text("with ", set, ", ", fault);
    }
  }
  const Tape outer;
  const std::string fault = describe_difference(flat_gradient(program), expected, rounding);
  return fault.empty() ? "" : "with the recording sink, " + fault;
}

int fuzz(long count, long first_seed) {
  std::map<Verdict, long> verdicts;
  long failed = 0;
  for (long seed = first_seed; seed < first_seed + count; ++seed) {
    const Program program(seed);
    std::string fault;
    try {
      fault = find_fault(program, verdicts);
    } catch (const Error& error) {
      fault = error.what();
    }
    if (!fault.empty()) {
      ++failed;
      std::cout << "/* seed " << seed << ": " << fault << " */\n" << program.code() << std::flush;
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
