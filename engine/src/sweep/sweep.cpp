#include "sweep.hpp"

#include <xtape/detail/observer.hpp>
#include <xtape/detail/user_closure.hpp>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/ops/creation.hpp>

namespace xtape::detail {

using kernels::fail;

void Sweep::run() {
  for (std::size_t i = 0; const Tensor& target : request_.targets) {
    if (const Slot slot = slot_of(&session_, target); plan_.wants(slot)) {
      const bool is_scalar = !handle_of(target).is_array();
      if (request_.cotangents.empty()) {
        accumulate(slot, is_scalar ? real_scalar(1, target.dtype()) : ones_like(target));
      } else {
        accumulate(slot, request_.cotangents[i]);
      }
    }
    ++i;
  }
  for (Slot slot = plan_.top(); slot >= plan_.floor(); --slot) {
    slot = pass_down(slot);
    if (slot < plan_.floor()) {
      break;
    }
    if (Record& record = *session_.entry(slot).record(); needs_replay(record)) {
      replay(record);
    }
  }
}

bool Sweep::needs_replay(const Record& record) const {
  if (plan_.must_replay(record)) {
    return true;
  }
  const Slot last = std::min(record.first_output + record.output_count - 1, plan_.top());
  bool reached = false;
  for (Slot slot = record.first_output; slot <= last && !reached; ++slot) {
    reached = is_reached(slot);
  }
  return reached &&
         std::ranges::any_of(record.inputs, [this](Slot slot) { return plan_.wants(slot); });
}

void Sweep::replay(Record& record) {
  if (record.closure == nullptr) {
    fail<TapeError>("an earlier sweep failed after it had freed what ", record.op->name, " saved");
  }
  if (record.op->gradient == Gradient::collective && !plan_.must_replay(record)) {
    fail<TapeError>("the sweep has reached a call of ", record.op->name,
                    " from before this Tape was opened, in which other ranks may take no part");
  }
  Tensor single;
  kernels::PoolVector<Tensor> several(record.output_count == 1 ? 0 : record.output_count);
  const std::span<Tensor> cotangents = several.empty() ? std::span(&single, 1) : several;
  for (Slot slot = record.first_output; Tensor& cotangent : cotangents) {
    const Entry& entry = session_.entry(slot);
    cotangent = slot <= plan_.top() && is_reached(slot)
                    ? adjoint(slot, plan_.keeps(slot))
                    : kernels::uniform_zeros(entry.dtype(), entry.shape());
    ++slot;
  }
  const UserCode outside_gradient;  // So that errors name the record's op.
  const kernels::OpName name(record.op->name);
  current_ = &record;
  if (thread_state.detour != 0) [[unlikely]] {
    replay_observed(record, cotangents);
  } else {
    differentiate(record, cotangents);
  }
  finish(record);
}

void Sweep::replay_observed(const Record& record, std::span<Tensor> cotangents) {
  const BackwardEvent event{
      .op = *record.op, .id = session_.id_of(record.first_output), .start = Clock::now()};
  each_observer([&](Observer& observer) { observer.before_backward(event, cotangents); });
  differentiate(record, cotangents);
  each_observer([&](Observer& observer) { observer.after_backward(event); });
  for (std::size_t i = 0; i < record.inputs.size(); ++i) {
    if (wants(i) && is_reached(record.inputs[i])) {
      const Tensor total = adjoint(record.inputs[i], true);
      each_observer([&](Observer& observer) { observer.after_gradient(event, i, total); });
    }
  }
}

Tensor Sweep::unreached_gradient(std::size_t i) const {
  const Tensor& source = request_.sources[i];
  if (plan_.sources()[i] != 0 && request_.require_connected) {
    fail<TapeError>("no target depends on source ", i, ", of shape ", source.shape());
  }
  return zeros_like(source);
}

}  // namespace xtape::detail
