#include <numeric>

#include "passes.hpp"

namespace xtape::detail {

void merge(Program& program) {
  std::vector<Variable> first(program.variable_count());
  std::iota(first.begin(), first.end(), 0);
  const auto rename = [&](std::span<Variable> variables) {
    std::ranges::transform(variables, variables.begin(), [&](Variable v) { return first[v]; });
  };
  // The latest call for each hash. One that is forgotten only leaves a repeat in the program, and a
  // value from long ago would cost more to keep than to compute again.
  constexpr std::size_t kMostKnown = 4096;
  std::vector<const Instruction*> known(
      std::min(kMostKnown, std::bit_ceil(4 * program.instructions.size())));
  for (Instruction& instruction : program.instructions) {
    const std::span<Variable> inputs = program.inputs(instruction);
    rename(inputs);
    if (instruction.kind != Instruction::Kind::call) {
      continue;
    }
    const Callee& callee = program.callee(instruction);
    const auto outputs = std::span(first).subspan(instruction.output, callee.output_count);
    const Lowering lowering = program.lowering(instruction);
    if (lowering.kind == Lowering::Kind::passes) {
      std::ranges::copy(inputs.last(outputs.size()), outputs.begin());
      continue;
    }
    if (lowering.kind == Lowering::Kind::opaque) {
      continue;  // It would stay anyway.
    }
    auto hash = std::uint64_t{reinterpret_cast<std::uintptr_t>(lowering.loop)};
    const auto mix = [&](std::uint64_t part) { hash = (hash + part) * 0x9E3779B97F4A7C15; };
    std::ranges::for_each(inputs, mix);
    if (lowering.window != nullptr) {
      std::ranges::for_each(lowering.window->start, mix);
    }
    const Instruction*& earlier = known[(hash >> 40U) & (known.size() - 1)];
    if (earlier != nullptr && std::ranges::equal(program.inputs(*earlier), inputs) &&
        program.callee(*earlier).primitive->equals(*callee.primitive)) {
      std::iota(outputs.begin(), outputs.end(), earlier->output);
    } else {
      earlier = &instruction;
    }
  }
  rename(program.results);
}

}  // namespace xtape::detail
