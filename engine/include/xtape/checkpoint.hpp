#pragma once

#include <functional>
#include <utility>
#include <vector>
#include <xtape/detail/leaves.hpp>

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
  if constexpr (detail::are_arguments<X...>()) {
    using Given = detail::Arguments<X...>;
    detail::Leaves inputs = detail::leaves_of(x...);
    const auto result_form = std::make_shared<detail::Form>();
    std::vector<Tensor> outputs = detail::run_checkpoint(
        [f = std::move(f), form = std::move(inputs.form),
         result_form](std::span<const Tensor> list) mutable {
          detail::Leaves results = detail::leaves_of(Given::call(f, list, form));
          *result_form = std::move(results.form);
          return results.take_list();
        },
        inputs.tensors);
    return detail::restored<typename Given::template Result<F>>(outputs, *result_form);
  }
}

/// Runs `state = step(state)`, or `step(state, i)`, `steps` times, while the tape keeps about
/// 2√steps states. The state is a tensor or a structure. Only its leaves change.
template <class State, class Step>
auto checkpointed_loop(Integer steps, State state, Step step) {
  if constexpr (detail::are_arguments<State>()) {
    detail::Leaves first = detail::leaves_of(std::move(state));
    auto on_lists = [step = std::move(step), form = first.form](std::vector<Tensor> list,
                                                                [[maybe_unused]] Index i) mutable {
      auto current = detail::restored<State>(list, form);
      detail::Leaves next;
      if constexpr (std::invocable<Step&, decltype(current), Index>) {
        next.append(step(std::move(current), i));
      } else {
        next.append(step(std::move(current)));
      }
      list.assign(std::move_iterator(next.tensors.begin()), std::move_iterator(next.tensors.end()));
      return list;
    };
    std::vector<Tensor> last =
        detail::run_checkpointed_loop(steps, first.take_list(), std::move(on_lists));
    return detail::restored<State>(last, first.form);
  }
}

}  // namespace xtape
