#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <xtape/detail/op.hpp>
#include <xtape/detail/thread_state.hpp>
#include <xtape/tensor.hpp>

namespace xtape::detail {

class UserGradient;

using Clock = std::chrono::steady_clock;

/// An op that has just run.
struct ForwardEvent {
  const Op& op;
  /// False for an op that another op, or a closure of the library's, is made of.
  bool called_by_user;
  std::span<const Tensor> inputs;  ///< Empty unless some observer needs them.
  std::span<const Tensor> outputs;
  const Record* record;  ///< Null if it was not recorded.
  Tag id;                ///< Of the record's first output.
  Clock::time_point start;
  std::size_t saved_bytes;
};

/// A closure that is running.
struct BackwardEvent {
  const Op& op;
  Tag id;
  Clock::time_point start;
};

/// Sees each op of its thread for as long as it lives. Meanwhile no op takes a short cut.
class Observer {
 public:
  Observer() noexcept;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer();

  [[nodiscard]] Observer* outer() const { return outer_; }

  /// Keeping an op's inputs stops it from working in place.
  [[nodiscard]] virtual bool needs_inputs() const { return false; }
  /// A gradient to record in place of the op's own.
  [[nodiscard]] virtual std::shared_ptr<const UserGradient> override_for(const Op& /*op*/) const {
    return nullptr;
  }

  virtual void after_forward(const ForwardEvent& /*event*/) {}
  virtual void before_backward(const BackwardEvent& /*event*/,
                               std::span<const Tensor> /*cotangents*/) {}
  /// `total` is the input's gradient so far.
  virtual void after_gradient(const BackwardEvent& /*event*/, std::size_t /*input*/,
                              const Tensor& /*total*/) {}
  virtual void after_backward(const BackwardEvent& /*event*/) {}

 private:
  Observer* outer_;
};

template <class F>
void each_observer(const F& f) {
  for (Observer* it = thread_state.innermost_observer; it != nullptr; it = it->outer()) {
    f(*it);
  }
}

}  // namespace xtape::detail
