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

/// What a user's gradient closure is given.
class GradientContext {
 public:
  GradientContext(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                  std::span<const Tensor> cotangents)
      : inputs_(inputs), outputs_(outputs), cotangents_(cotangents) {}

  /// An input of the forward call.
  [[nodiscard]] const Tensor& input(std::size_t i = 0) const;
  /// An output of the forward call.
  [[nodiscard]] const Tensor& output(std::size_t i = 0) const;
  /// The gradient of the target with respect to an output; zeros for one that nobody used.
  [[nodiscard]] const Tensor& cotangent(std::size_t i = 0) const;

  [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
  [[nodiscard]] std::size_t output_count() const { return outputs_.size(); }

 private:
  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  std::span<const Tensor> cotangents_;
};

/// A function of a `GradientContext` that returns one gradient for each input: a tensor, or a
/// vector, array, pair or tuple of them. That of an integer or bool input is ignored.
template <class F>
concept GradientClosure = std::invocable<const F&, const GradientContext&>;

namespace detail {

class UserGradient {
 public:
  template <GradientClosure F>
  static std::shared_ptr<const UserGradient> of(F closure) {
    auto gradient = std::make_shared<UserGradient>();
    gradient->function = [closure = std::move(closure)](const GradientContext& context) {
      return to_list(closure(context));
    };
    return gradient;
  }

  std::function<std::vector<Tensor>(const GradientContext&)> function;
};

void register_user_op(std::string_view name, std::shared_ptr<const UserGradient> gradient);

std::vector<Tensor> record_user_op(std::string_view name, const TensorList& inputs,
                                   std::vector<Tensor> outputs);

std::vector<Tensor> run_custom_op(std::string_view name, const ListFunction& forward,
                                  std::shared_ptr<const UserGradient> gradient,
                                  const TensorList& inputs);

}  // namespace detail

/// Gives the ops recorded under `name` a gradient. Throws LookupError if the name is taken.
template <GradientClosure F>
void register_gradient(std::string_view name, F closure) {
  detail::register_user_op(name, detail::UserGradient::of(std::move(closure)));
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
  return [name = std::move(name), forward = std::move(forward),
          gradient = detail::UserGradient::of(std::move(closure))](const auto&... inputs) {
    constexpr std::size_t kCount = sizeof...(inputs);
    return detail::from_list<detail::ResultOf<kCount, F>>(detail::run_custom_op(
        name, detail::to_list_function<kCount>(std::cref(forward)), gradient, {Tensor(inputs)...}));
  };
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
      : name_(registered(name)), gradient_(detail::UserGradient::of(std::move(closure))) {}

 private:
  static std::string registered(std::string_view name);
  [[nodiscard]] std::shared_ptr<const detail::UserGradient> override_for(
      const detail::Op& op) const override;

  std::string name_;
  std::shared_ptr<const detail::UserGradient> gradient_;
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
