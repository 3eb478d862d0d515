#include <algorithm>

#include "passes.hpp"

namespace xtape::detail {

void prune(Program& program) {
  std::vector<std::uint8_t> is_needed(program.variable_count());
  for (const Variable result : program.results) {
    is_needed[result] = 1;
  }
  const auto may_throw = [&](const Instruction& instruction) {
    const Lowering lowering = program.lowering(instruction);
    return lowering.kind == Lowering::Kind::opaque && lowering.formula == Formula::none &&
           program.callee(instruction).kernel == nullptr;
  };
  std::vector<Instruction>& all = program.instructions;
  auto kept = all.end();
  for (auto next = all.end(); next != all.begin();) {
    const Instruction instruction = *--next;
    if (instruction.is_guard() ||
        std::any_of(is_needed.begin() + instruction.output,
                    is_needed.begin() + instruction.output + program.output_count(instruction),
                    std::identity()) ||
        (instruction.kind == Instruction::Kind::call && may_throw(instruction))) {
      for (const Variable input : program.inputs(instruction)) {
        is_needed[input] = 1;
      }
      *--kept = instruction;
    }
  }
  all.erase(all.begin(), kept);
}

}  // namespace xtape::detail
