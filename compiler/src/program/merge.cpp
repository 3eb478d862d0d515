#include <bit>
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
  std::unordered_map<std::uint64_t, Instruction*> known;
  for (Instruction& instruction : program.instructions) {
    const std::span<Variable> inputs = program.inputs(instruction);
    rename(inputs);
    if (instruction.kind != Instruction::Kind::call) {
      continue;
    }
    const Callee& callee = program.callee(instruction);
    const auto outputs = std::span(first).subspan(instruction.output, callee.output_count);
    const Lowering lowering = program.lowering(instruction);
    if (lowering.kind == Lowering::Kind::identity) {
      std::ranges::copy(inputs.last(outputs.size()), outputs.begin());
      continue;
    }
    std::uint64_t hash = reinterpret_cast<std::uintptr_t>(lowering.loop) +
                         static_cast<std::uint64_t>(lowering.formula);
    const auto mix = [&](std::uint64_t part) {
      hash = std::rotl(hash + part, 17) * 0x9E3779B97F4A7C15;
    };
    std::ranges::for_each(inputs, mix);
    if (lowering.window != nullptr) {
      std::ranges::for_each(lowering.window->start, mix);
    }
    if (known.size() == kMostKnown) {
      known.clear();
    }
    Instruction*& earlier = known[hash];
    if (earlier != nullptr && std::ranges::equal(program.inputs(*earlier), inputs) &&
        program.callee(*earlier).primitive->equals(*callee.primitive)) {
      // The first now meets any error of this one, and is as exact.
      earlier->is_repeated_work &= instruction.is_repeated_work;
      instruction.is_repeated_work = true;
      earlier->scalar.is_derivative &= instruction.scalar.is_derivative;
      std::iota(outputs.begin(), outputs.end(), earlier->output);
    } else {
      earlier = &instruction;
    }
  }
  rename(program.results);
}

}  // namespace xtape::detail
