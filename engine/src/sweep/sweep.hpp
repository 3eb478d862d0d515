#pragma once

#include <span>
#include <xtape/detail/session.hpp>
#include <xtape/ops/conversions.hpp>

#include "plan.hpp"

namespace xtape::detail {

/// What a caller asks of one sweep.
struct SweepRequest {
  Session& session;
  const Plan& plan;
  std::span<const Tensor> targets;
  std::span<const Tensor> cotangents;  ///< Empty for ones.
  std::span<Tensor> sources;           ///< They are replaced by their gradients.
  bool require_connected;
  /// Whether no sweep will follow, so that closures may be freed on the way.
  bool is_last;
};

/// Accumulates gradients in buffers, and records nothing.
void sweep_in_place(const SweepRequest& request);

/// Accumulates gradients with ops, which an enclosing tape records.
void sweep_recorded(const SweepRequest& request);

/// Whether a flat entry passes nothing on to an operand, not even an infinity.
inline bool is_closed_gate(const Entry& entry, std::size_t operand) {
  return entry.partials[operand] == 0 && kernels::rules::All::is_gate(entry.rule(), operand);
}

/// The walk down the tape. A subclass holds the adjoints, and is the sink of each closure.
class Sweep : public Sink {
 public:
  explicit Sweep(const SweepRequest& request)
      : session_(request.session), plan_(request.plan), request_(request) {}

  /// Sweeps, and replaces each source by its gradient. With the final class known, the calls for
  /// each of many scalar sources are inline.
  template <class Final>
  static void perform(const SweepRequest& request) {
    Final sweep(request);
    sweep.run();
    for (std::size_t i = 0; i < request.sources.size(); ++i) {
      Tensor& source = request.sources[i];
      const Slot slot = request.plan.sources()[i];
      if (slot != 0 && sweep.is_reached(slot)) {
        sweep.deliver(slot, source);
      } else {
        source = sweep.unreached_gradient(i);
      }
    }
  }

  [[nodiscard]] bool wants(std::size_t input) const final {
    return plan_.wants(slot_of_input(input));
  }
  [[nodiscard]] Shape shape(std::size_t input) const final {
    return session_.entry(slot_of_input(input)).shape();
  }
  void add(std::size_t input, Tensor gradient) final {
    if (wants(input)) {
      accumulate(slot_of_input(input), std::move(gradient));
    }
  }

 protected:
  [[nodiscard]] virtual bool is_reached(Slot slot) const = 0;
  /// The adjoint of a reached slot. Unless `keep`, the slot may give it up.
  virtual Tensor adjoint(Slot slot, bool keep) = 0;
  /// Replaces a source by the adjoint of its reached slot, in the source's dtype.
  virtual void deliver(Slot slot, Tensor& source) {
    Tensor gradient = adjoint(slot, true);
    source =
        gradient.dtype() == source.dtype() ? std::move(gradient) : cast(gradient, source.dtype());
  }
  /// Adds a gradient of any dtype, whose shape may be a broadcast of the slot's.
  virtual void accumulate(Slot slot, Tensor gradient) = 0;
  /// Passes all entries from `slot` down that it can without a closure. Returns the next slot,
  /// which has a record or lies below the floor.
  virtual Slot pass_down(Slot slot) = 0;
  /// Runs a record's closure, or its equivalent.
  virtual void differentiate(const Record& record, std::span<Tensor> cotangents) {
    record.closure->backward(cotangents, *this);
  }

  [[nodiscard]] Slot slot_of_input(std::size_t input) const { return current_->inputs[input]; }
  /// Frees what a record saved, once no closure that remains could throw and call for a retry.
  void finish(Record& record) {
    if (request_.is_last && record.first_output <= session_.first_fallible() &&
        thread_state.detour == 0) {
      session_.free_closure(record);
    }
  }

  Session& session_;
  const Plan& plan_;

 private:
  void run();
  [[nodiscard]] bool needs_replay(const Record& record) const;
  void replay(Record& record);
  void replay_observed(const Record& record, std::span<Tensor> cotangents);
  [[nodiscard]] Tensor unreached_gradient(std::size_t source) const;

  const SweepRequest& request_;
  const Record* current_ = nullptr;
};

}  // namespace xtape::detail
