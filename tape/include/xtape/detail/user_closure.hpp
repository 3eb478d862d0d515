#pragma once

#include <memory>
#include <utility>
#include <vector>
#include <xtape/detail/record.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/registry.hpp>

namespace xtape::detail {

/// While it lives the user's own code runs, so errors name the ops that it calls.
class UserCode {
 public:
  UserCode() : outer_(std::exchange(kernels::running_op, nullptr)) {}
  UserCode(const UserCode&) = delete;
  UserCode& operator=(const UserCode&) = delete;
  ~UserCode() { kernels::running_op = outer_; }

 private:
  const char* outer_;
};

/// Runs a user's gradient on the saved inputs and outputs, and verifies what it returns.
class UserClosure final : public Closure {
 public:
  /// Without `gradient`, it is looked up by the op's name when the sweep arrives.
  UserClosure(const char* op_name, std::shared_ptr<const UserGradient> gradient,
              std::vector<Tensor> inputs, std::vector<Tensor> outputs) noexcept
      : op_name_(op_name),
        gradient_(std::move(gradient)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)) {}

  void backward(std::span<Tensor> cotangents, Sink& sink) const override;

 private:
  void verify(const std::vector<Tensor>& gradients) const;

  const char* op_name_;
  std::shared_ptr<const UserGradient> gradient_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

/// The op under which a user's function of this name is recorded. It lives for ever.
const Op& user_op(std::string_view name);

/// The registered gradient, or null if it was registered as having none. Throws LookupError.
std::shared_ptr<const UserGradient> registered_gradient(std::string_view name);

}  // namespace xtape::detail
