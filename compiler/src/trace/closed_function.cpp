#include <xtape/detail/closed_function.hpp>
#include <xtape/kernels/fail.hpp>

#include "../program/passes.hpp"
#include "../subprograms/body.hpp"
#include "trace.hpp"

namespace xtape::detail {

ClosedFunction::ClosedFunction(const Function& f, const Tensor& x)
    : ClosedFunction(to_list_function<1>(std::cref(f)), {&x, 1}) {}

ClosedFunction::ClosedFunction(const ListFunction& f, std::span<const Tensor> x) {
  Trace found = [&] {
    // With this around them, the function's own tapes keep what higher derivatives need.
    // It watches the arguments, so that whatever adapts to derivatives knows that they are wanted.
    Tape enclosing;
    std::vector<Tensor> arguments;
    std::ranges::transform(x, std::back_inserter(arguments), detached);
    enclosing.watch(arguments);
    return trace(on_leaves(f), arguments, {.gives_up = false});
  }();
  std::unique_ptr<Program> program = std::move(found.program);
  holds_everywhere_ = !found.obstacle && !program->has_rules_of_one_run &&
                      std::ranges::none_of(program->instructions, &Instruction::is_guard);
  prune(*program);
  captures_ = program->turn_captures_into_arguments();
  program_ = std::move(program);
}

Tensor ClosedFunction::operator()(const Tensor& x, std::span<const Tensor> captured) const {
  std::vector<Tensor> arguments{x};
  arguments.insert(arguments.end(), captured.begin(), captured.end());
  return std::move(call(arguments)[0]);
}

const void* ClosedFunction::share_program() {
  const std::shared_ptr<const Body> body = body_for(program_->copy(), captures_);
  program_ = {body, &body->traced()};
  return body.get();
}

std::vector<Tensor> ClosedFunction::call(std::span<const Tensor> all) const {
  Batched replayed = batch(*program_, all, std::nullopt);
  if (replayed.results.empty()) {
    kernels::fail<TapeError>("the function branches on a value that its derivative has changed");
  }
  return std::move(replayed.results);
}

}  // namespace xtape::detail
