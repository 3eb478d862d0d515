#pragma once

#include <xtape/detail/session.hpp>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/operand.hpp>

#include "rule_closure.hpp"

// Elementwise operands are *aligned* if each is a real scalar or a contiguous array, all arrays
// have one shape, and one thread is enough for them. Such an op is one call of its loop, with
// nothing to broadcast, walk or copy; on a few elements, looking for those would be most of its
// cost.
namespace xtape::detail {

template <std::size_t N>
using OperandList = std::array<Operand*, N>;

/// For operands of one dtype: an array among them if they are aligned, and otherwise null.
[[gnu::always_inline]] inline const kernels::Node* aligned_model(const Handle& a, const Handle& b) {
  const auto is_plain = [](const kernels::Node& node) {
    return node.layout == kernels::Layout::contiguous && !kernels::is_small_view(node);
  };
  if (!a.is_array() && !b.is_array()) {
    return nullptr;
  }
  const kernels::Node& model = a.is_array() ? *a.node : *b.node;
  const bool agree =
      !b.is_array() || b.node == &model || (is_plain(*b.node) && b.node->shape == model.shape);
  return agree && is_plain(model) && is_real(model.dtype) && model.size > 0 &&
                 model.size < kernels::kParallelSize
             ? &model
             : nullptr;
}

/// The buffer of a dying operand that the gradients do not read, or else a fresh one.
template <std::size_t N>
[[gnu::always_inline]] inline kernels::Array aligned_buffer(const OperandList<N>& operands,
                                                            unsigned reads,
                                                            const kernels::Node& model) {
  const auto array_of = [](const Operand* operand) {
    return handle_of(**operand).is_array() ? handle_of(**operand).node : nullptr;
  };
  for (Operand* operand : operands) {
    const kernels::Node* node = array_of(operand);
    if (operand->is_dying() && node != nullptr && kernels::is_writable(*node) &&
        ((reads & kernels::rules::kA) == 0 || node != array_of(operands.front())) &&
        ((reads & kernels::rules::kB) == 0 || node != array_of(operands.back()))) {
      return operand->take_elements();
    }
  }
  return kernels::Array::like(model);
}

/// Runs and records a rule on aligned operands, while nothing observes.
template <std::size_t N>
[[gnu::always_inline]] inline Tensor run_aligned(std::size_t index, const OperandList<N>& operands,
                                                 const kernels::Node& model) {
  const RuleRow& row = kRuleTable[index];
  const kernels::OpName name(row.op.name);
  Session* session = thread_state.recording;
  std::array<Slot, N> slots;
  std::array<const void*, N> data;
  std::array<bool, N> is_scalar;
  unsigned repeated = 0;
  unsigned reads = 0;
  for (std::size_t i = 0; i < N; ++i) {
    const Tensor& x = **operands[i];
    slots[i] = slot_of(session, x);
    reads |= slots[i] != 0 ? row.slopes[i].reads : 0U;
    data[i] = source_of(x).data;
    is_scalar[i] = !handle_of(x).is_array();
    repeated |= static_cast<unsigned>(is_scalar[i]) << i;
  }
  const bool is_recorded = (slots.front() | slots.back()) != 0;
  if (is_recorded) {
    session->reserve_record();
  }
  const kernels::RuleLoops& loops = kernels::real_loops(model.dtype).rules[index];
  kernels::Array out = aligned_buffer(operands, reads, model);
  loops.value(model.size, out.data(), data.data(), repeated);
  Tensor y(Handle{.node = out.detach(), .tag = kArray});
  if (!is_recorded) {
    return y;
  }

  const Slot slot = session->size();
  handle_of(y).set_id(session->append_output(y));
  auto* closure = new (session->arena.allocate<RuleClosure>())
      RuleClosure(row, N, (reads & kernels::rules::kA) != 0 ? operands.front()->take() : Tensor(),
                  (reads & kernels::rules::kB) != 0 ? operands.back()->take() : Tensor(),
                  (reads & kernels::rules::kY) != 0 ? Tensor(y) : Tensor());
  closure->set_terms(loops, is_scalar);
  closure->aligned = true;
  for (const Tensor& saved : closure->saved) {
    if (handle_of(saved).is_array()) {
      session->count_saved(*handle_of(saved).node);
    }
  }
  session->add_record(row.op, closure, session->store(slots), slot, true);
  return y;
}

}  // namespace xtape::detail
