#include <xtape/detail/closed_function.hpp>
#include <xtape/kernels/fail.hpp>

#include "../program/passes.hpp"
#include "trace.hpp"

namespace xtape::detail {

ClosedFunction::ClosedFunction(const Function& f, const Tensor& x) {
  Trace found = [&] {
    // With this around them, the function's own tapes keep what higher derivatives need.
    // It watches the argument, so that whatever adapts to derivatives knows that they are wanted.
    Tape enclosing;
    const std::array argument{detached(x)};
    enclosing.watch(argument);
    return trace(to_leaf_function<1>(f), argument, {.gives_up = false});
  }();
  std::unique_ptr<Program> program = std::move(found.program);
  holds_everywhere_ = !found.obstacle && !program->has_attached_rules &&
                      std::ranges::none_of(program->instructions, &Instruction::is_guard);
  prune(*program);
  captures_ = program->turn_captures_into_arguments();
  program_ = std::move(program);
}

Tensor ClosedFunction::operator()(const Tensor& x, std::span<const Tensor> captured) const {
  std::vector<Tensor> arguments{x};
  arguments.insert(arguments.end(), captured.begin(), captured.end());
  Batched replayed = batch(*program_, arguments, std::nullopt);
  if (replayed.results.empty()) {
    kernels::fail<TapeError>("the function branches on a value that its derivative has changed");
  }
  return std::move(replayed.results[0]);
}

}  // namespace xtape::detail
