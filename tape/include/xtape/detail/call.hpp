#pragma once

#include <array>
#include <memory>
#include <span>
#include <utility>
#include <xtape/detail/session.hpp>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/operand.hpp>

namespace xtape::detail {

/// One call of an op, from the check of its arguments to its record. It names the op in errors,
/// and does nothing more unless an input is tracked or an observer is looking.
class Call {
 public:
  template <std::same_as<Tensor>... T>
  [[gnu::always_inline]] explicit Call(const Op& op, const T&... inputs)
      : op_(&op), name_(op.name) {
    if (thread_state.detour != 0 || op.gradient > Gradient::fallible) [[unlikely]] {
      begin(std::array<const Tensor*, sizeof...(T)>{&inputs...});
      return;
    }
    Session* session = thread_state.recording;
    const std::array<Slot, sizeof...(T)> slots{slot_of(session, inputs)...};
    if (std::ranges::any_of(slots, std::identity())) {
      inputs_ = session->store(slots);
      session_ = session;
    }
  }
  Call(const Op& op, const TensorList& inputs);

  [[nodiscard]] bool is_recorded() const { return session_ != nullptr; }
  /// For a recorded call.
  [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
  [[nodiscard]] bool is_tracked(std::size_t input) const {
    return is_recorded() && inputs_[input] != 0;
  }

  /// `x`, for the closure to capture, or nothing if the call is not recorded. A view of a small
  /// part of its storage is copied, so that it neither pins the rest nor blocks a write to it.
  Tensor save(const Tensor& x) {
    if (!is_recorded()) {
      return {};
    }
    Tensor saved = x;
    if (const Handle& handle = handle_of(saved); handle.is_array()) {
      if (kernels::is_small_view(*handle.node)) {
        compact(saved);
      }
      session_->count_saved(*handle.node);
    }
    return saved;
  }
  /// `x`, if the gradient of `input` may be wanted.
  Tensor save_for(std::size_t input, const Tensor& x) {
    return is_tracked(input) ? save(x) : Tensor();
  }
  kernels::Rows save(kernels::Rows rows);

  /// Gives a view contiguous storage of its own. It stays the same value on the tape.
  static void compact(Tensor& view);

  /// Call before overwriting an input: after it, one output can be recorded without fail.
  void reserve() {
    if (is_recorded()) {
      session_->reserve_record();
    }
  }

  /// Makes `y` the next output. No other op may be recorded between the first one and `record`.
  void output(Tensor& y) {
    Tag id = 0;
    if (is_recorded()) {
      first_output_ = first_output_ == 0 ? session_->size() : first_output_;
      id = session_->append_output(y);
    }
    handle_of(y).set_id(is_floating(y.dtype()) ? id : 0);
    if (observation_) [[unlikely]] {
      observe_output(y);
    }
  }

  /// Ends the call, with a lambda that takes `(cotangent, sink)` or `(span of them, sink)`.
  template <class F>
  void record(F closure) {
    finish(is_recorded() ? place<LambdaClosure<F>>(std::move(closure)) : nullptr, false);
  }

  /// Ends a call whose closure does not need its one output.
  template <class F>
  Tensor record(Tensor y, F closure) {
    output(y);
    record(std::move(closure));
    return y;
  }

  /// Ends a call of an op that has no gradient.
  Tensor constant(Tensor y) {
    return record(std::move(y), [](const Tensor& /*cotangent*/, Sink& /*sink*/) {});
  }

  /// Constructs a closure in the arena of a recorded call. `finish` must be given it.
  template <class C, class... Arguments>
  C* place(Arguments&&... arguments) {
    session_->arena.reserve(sizeof(C) + sizeof(Record));
    return new (session_->arena.allocate<C>()) C(std::forward<Arguments>(arguments)...);
  }

  void finish(Closure* closure, bool pointwise) {
    if (observation_) [[unlikely]] {
      finish_observed(closure, pointwise);
    } else if (closure != nullptr) {
      add_record(*op_, closure, pointwise);
    }
  }

 private:
  struct Observation;
  struct DeleteObservation {
    void operator()(Observation* observation) const;
  };

  void begin(std::span<const Tensor* const> inputs);
  void observe_output(const Tensor& y);
  void finish_observed(Closure* closure, bool pointwise);

  void add_record(const Op& op, Closure* closure, bool pointwise) {
    if (first_output_ == 0) {
      std::destroy_at(closure);  // There are no outputs, as when an empty axis is unpacked.
    } else {
      session_->add_record(op, closure, inputs_, first_output_, pointwise);
    }
  }

  const Op* op_;
  kernels::OpName name_;
  Slot first_output_ = 0;
  Session* session_ = nullptr;
  std::span<const Slot> inputs_;
  std::unique_ptr<Observation, DeleteObservation> observation_;
};

}  // namespace xtape::detail
