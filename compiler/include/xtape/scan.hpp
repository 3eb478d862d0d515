#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <xtape/detail/leaves.hpp>

namespace xtape {

/// The options of `scan`.
struct ScanOptions {
  /// Whether a tape keeps only about 2√steps states, and runs the steps again in its sweep.
  bool checkpoint = false;
};

namespace detail {

/// `step` takes the state and then an element of each of `xs`, and gives the state and then its
/// outputs. This gives the last state, and then each output of all steps.
std::vector<Tensor> run_scan(ListFunction step, std::vector<Tensor> state, std::vector<Tensor> xs,
                             Index steps, ScanOptions options);

Index count_scan_steps(const Tensor& xs);

/// Holds each step of a scan to the form of the first.
class ScanForm {
 public:
  explicit ScanForm(std::size_t state_size) : state_size_(state_size) {}

  /// The state, and then the outputs.
  std::vector<Tensor> joined(std::vector<Tensor> state, Leaves outputs);
  /// Leaves the state in `all`. Without a step, each tensor of `model` stands for one of shape {0}.
  Leaves take_outputs(std::vector<Tensor>& all, Leaves model) const;

 private:
  std::size_t state_size_;
  std::optional<kernels::PoolVector<std::size_t>> lengths_;
};

template <bool HasElements, class State, class Step>
auto call_step(Step& step, std::span<const Tensor> list) {
  auto state = from_list<State>({list.begin(), list.end() - (HasElements ? 1 : 0)});
  using Given = decltype(state);
  if constexpr (!HasElements) {
    return step(std::move(state));
  } else if constexpr (std::invocable<Step&, Given, const Tensor&>) {
    return step(std::move(state), list.back());
  } else {
    return step(std::move(state), AnyForm{list.back()});
  }
}

template <bool HasElements, class State, class Step>
auto scan_in_lists(Step step, State first, std::vector<Tensor> xs, Index steps,
                   ScanOptions options) {
  using Output = std::remove_cvref_t<
      std::tuple_element_t<1, decltype(call_step<HasElements, State>(step, {}))>>;
  std::vector<Tensor> state = to_list(std::move(first));
  const auto form = std::make_shared<ScanForm>(state.size());
  auto on_lists = [step = std::move(step), form](std::span<const Tensor> list) mutable {
    auto [next, output] = call_step<HasElements, State>(step, list);
    Leaves outputs;
    outputs.append(std::move(output));
    return form->joined(to_list(std::move(next)), std::move(outputs));
  };
  std::vector<Tensor> all =
      run_scan(std::move(on_lists), std::move(state), std::move(xs), steps, options);
  Leaves model;
  if constexpr (TensorLike<Output>) {
    model.append(Tensor());
  } else {
    model.append(Output{});
  }
  auto each = LeafReader<false>(form->take_outputs(all, std::move(model))).template read<Output>();
  return std::pair(from_list<State>(std::move(all)), std::move(each));
}

/// Argument-dependent lookup does not search here, so a user's own `scan` meets no rival.
namespace unassociated {

/// Runs `std::tie(state, output) = step(state, x)` for each `x` along the first axis of `xs`, from
/// the state `first`. It gives a pair of the last state and the outputs, which have gained a first
/// axis. The state is a tensor, or a vector, array, pair or tuple of them, and must keep its shapes
/// and dtypes. `step` must have no side effects: `compile` and `vmap` run it once, for all steps.
template <class Step, class State, TensorLike Xs>
  requires(!std::is_arithmetic_v<Xs>)
auto scan(Step step, State first, const Xs& xs, ScanOptions options = {}) {
  const Tensor elements = xs;
  return scan_in_lists<true>(std::move(step), std::move(first), {elements},
                             count_scan_steps(elements), options);
}

/// The same for so many steps of `step(state)`.
template <class Step, class State, std::integral Count>
auto scan(Step step, State first, Count steps, ScanOptions options = {}) {
  return scan_in_lists<false>(std::move(step), std::move(first), {}, Integer(steps), options);
}

}  // namespace unassociated
}  // namespace detail

using namespace detail::unassociated;

}  // namespace xtape
