#pragma once

#include <functional>
#include <utility>
#include <vector>
#include <xtape/detail/results.hpp>

namespace xtape {

namespace detail {

using StepFunction = std::function<std::vector<Tensor>(std::vector<Tensor>, Index)>;

std::vector<Tensor> run_checkpoint(ListFunction f, const TensorList& inputs);
std::vector<Tensor> run_checkpointed_loop(Index steps, std::vector<Tensor> state,
                                          StepFunction step);

}  // namespace detail

/// `f(x...)`, of which the tape keeps only the inputs and outputs; the sweep runs `f` again.
/// Tracked tensors that `f` captures get their gradients too. Whatever it captures must stay alive
/// and unchanged until the sweep, which throws TapeError if the second run differs. A value that
/// leaves `f` other than as a result has no gradient, and differentiating through it throws too.
template <class F, class... X>
auto checkpoint(F f, const X&... x) {
  constexpr std::size_t kCount = sizeof...(X);
  const std::array<Tensor, kCount> inputs{Tensor(x)...};
  return detail::from_list<detail::ResultOf<kCount, F>>(
      detail::run_checkpoint(detail::to_list_function<kCount>(std::move(f)), inputs));
}

/// Runs `state = step(state)`, or `step(state, i)`, `steps` times, while the tape keeps about
/// 2√steps states. The state is a tensor, or a vector, array, pair or tuple of them.
template <class State, class Step>
auto checkpointed_loop(Integer steps, State state, Step step) {
  auto on_lists = [step = std::move(step)](std::vector<Tensor> list,
                                           [[maybe_unused]] Index i) mutable {
    auto current = detail::from_list<State>(std::move(list));
    if constexpr (std::invocable<Step&, decltype(current), Index>) {
      return detail::to_list(step(std::move(current), i));
    } else {
      return detail::to_list(step(std::move(current)));
    }
  };
  return detail::from_list<State>(
      detail::run_checkpointed_loop(steps, detail::to_list(std::move(state)), std::move(on_lists)));
}

}  // namespace xtape
