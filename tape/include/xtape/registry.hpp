#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include <xtape/detail/observer.hpp>
#include <xtape/detail/results.hpp>

namespace xtape {

namespace detail {

class ClosureContext {
 public:
  ClosureContext(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                 std::span<const Tensor> given)
      : inputs_(inputs), outputs_(outputs), given_(given) {}

  /// An input of the forward call.
  [[nodiscard]] const Tensor& input(std::size_t i = 0) const { return nth(inputs_, i, "input"); }
  /// An output of the forward call.
  [[nodiscard]] const Tensor& output(std::size_t i = 0) const { return nth(outputs_, i, "output"); }

  [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
  [[nodiscard]] std::size_t output_count() const { return outputs_.size(); }

 protected:
  [[nodiscard]] const Tensor& given(std::size_t i, const char* what) const {
    return nth(given_, i, what);
  }

 private:
  static const Tensor& nth(std::span<const Tensor> tensors, std::size_t i, const char* what);

  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  std::span<const Tensor> given_;
};

}  // namespace detail

/// What a user's gradient closure is given: `input(i)`, `output(i)`, their counts, and this.
class GradientContext : public detail::ClosureContext {
 public:
  using ClosureContext::ClosureContext;

  /// The gradient of the target with respect to an output; zeros for one that nobody used.
  [[nodiscard]] const Tensor& cotangent(std::size_t i = 0) const { return given(i, "cotangent"); }
};

/// The same for a closure that gives the tangent of each output, for forward mode.
class TangentContext : public detail::ClosureContext {
 public:
  using ClosureContext::ClosureContext;

  /// How an input changes; zeros for one that does not.
  [[nodiscard]] const Tensor& tangent(std::size_t i = 0) const { return given(i, "tangent"); }
};

/// A function of a `GradientContext` that returns one gradient for each input: a tensor, or a
/// vector, array, pair or tuple of them. That of an integer or bool input is ignored. The sweep
/// calls it, so it must capture by value, or else be given as `std::ref(f)`.
template <class F>
concept GradientClosure = std::invocable<const F&, const GradientContext&>;

namespace detail {

template <class F>
concept TangentClosure = std::invocable<const F&, const TangentContext&>;

class UserGradient {
 public:
  template <GradientClosure F, TangentClosure... J>
  static std::shared_ptr<const UserGradient> of(F closure, J... tangent_closure) {
    require_no_references<F, J...>();
    auto rules = std::make_shared<UserGradient>();
    rules->is_of_one_run =
        thread_state.is_tracing() && !(std::is_empty_v<F> && ... && std::is_empty_v<J>);
    rules->vjp = giving_list(std::move(closure));
    ((rules->jvp = giving_list(std::move(tangent_closure))), ...);
    return rules;
  }

  std::function<std::vector<Tensor>(const GradientContext&)> vjp;
  std::function<std::vector<Tensor>(const TangentContext&)> jvp;  ///< It may be empty.
  bool is_of_one_run = false;  ///< Whether the closures may have captured values of a trace.

 private:
  template <class F>
  static auto giving_list(F f) {
    return [f = std::move(f)](const auto& context) { return to_list(f(context)); };
  }
};

void register_user_op(std::string_view name, std::shared_ptr<const UserGradient> gradient);

std::vector<Tensor> record_user_op(std::string_view name, const TensorList& inputs,
                                   const std::vector<Tensor>& outputs);

std::vector<Tensor> run_custom_op(std::string_view name, const ListFunction& forward,
                                  const std::shared_ptr<const UserGradient>& gradient,
                                  const TensorList& inputs);

template <class F>
auto custom_op(std::string name, F forward, std::shared_ptr<const UserGradient> gradient) {
  return wrapping<F>([name = std::move(name), forward = std::move(forward),
                      gradient = std::move(gradient)](const auto&... inputs) {
    constexpr std::size_t kCount = sizeof...(inputs);
    return from_list<ResultOf<kCount, F>>(run_custom_op(
        name, to_list_function<kCount>(std::cref(forward)), gradient, {Tensor(inputs)...}));
  });
}

}  // namespace detail

/// Gives the ops recorded under `name` a gradient. Throws LookupError if the name is taken.
template <GradientClosure F>
void register_gradient(std::string_view name, F closure) {
  detail::register_user_op(name, detail::UserGradient::of(std::move(closure)));
}

/// The same, with a closure for forward mode too.
template <GradientClosure F, detail::TangentClosure J>
void register_gradient(std::string_view name, F closure, J tangent_closure) {
  detail::register_user_op(
      name, detail::UserGradient::of(std::move(closure), std::move(tangent_closure)));
}

/// Declares the results of the ops recorded under `name` to be constants.
void register_no_gradient(std::string_view name);

/// Records that the op `name` made `outputs`, one tensor or several, from `inputs`, and returns
/// them tracked. If the name is still unregistered when a sweep reaches it, that throws.
template <class Outputs>
auto record_op(std::string_view name, const TensorList& inputs, Outputs outputs) {
  return detail::from_list<Outputs>(
      detail::record_user_op(name, inputs, detail::to_list(std::move(outputs))));
}

/// Makes an op of a function of tensors and its gradient. `name` appears in errors and profiles.
template <class F, GradientClosure G>
auto custom_gradient(std::string name, F forward, G closure) {
  return detail::custom_op(std::move(name), std::move(forward),
                           detail::UserGradient::of(std::move(closure)));
}

/// The same, with a closure for forward mode too, which takes a `TangentContext`. Without one,
/// forward mode works it out from the gradient closure, which takes longer.
template <class F, GradientClosure G, detail::TangentClosure J>
auto custom_gradient(std::string name, F forward, G closure, J tangent_closure) {
  return detail::custom_op(
      std::move(name), std::move(forward),
      detail::UserGradient::of(std::move(closure), std::move(tangent_closure)));
}

/// The same, under the name "custom_gradient".
template <class F, GradientClosure G>
auto custom_gradient(F forward, G closure) {
  return custom_gradient("custom_gradient", std::move(forward), std::move(closure));
}

/// While it lives, this thread's calls of one registered op are recorded with another gradient.
class GradientOverride : detail::Observer {
 public:
  template <GradientClosure F>
  GradientOverride(std::string_view name, F closure)
      : override_{registered(name), detail::UserGradient::of(std::move(closure))} {}

 private:
  static std::string registered(std::string_view name);
  [[nodiscard]] std::span<const detail::Override> overrides() const override {
    return {&override_, 1};
  }

  detail::Override override_;
};

/// One entry of the registry.
struct OpInfo {
  std::string name;
  bool has_gradient;
  bool built_in;
};

/// All registered ops, by name.
std::vector<OpInfo> registered_ops();

}  // namespace xtape
