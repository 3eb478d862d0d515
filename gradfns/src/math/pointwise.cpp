#include <xtape/detail/pointwise.hpp>
#include <xtape/kernels/loops.hpp>
#include <xtape/ops/conversions.hpp>

#include "../checks.hpp"
#include "aligned.hpp"

namespace xtape::detail {
namespace {

namespace rules = kernels::rules;

/// Casts the operands to the one dtype that the rule computes in.
template <std::size_t N>
[[gnu::noinline]] void promote_operands(const RuleRow& row, const OperandList<N>& operands) {
  const kernels::OpName name(row.op.name);
  DType dtype = common_dtype(*operands.front(), *operands.back());
  if (!rules::has_complex(row.domain)) {
    require_not_complex(dtype, "an operand");
  }
  if (!rules::has_integers(row.domain)) {
    dtype = floating(dtype);
  } else if (dtype == DType::boolean) {
    dtype = DType::int32;
  }
  for (Operand* operand : operands) {
    if ((*operand)->dtype() != dtype) {
      operand->replace(cast(**operand, dtype));
    }
  }
}

/// Computes a scalar op with at most a flat entry, if the open tapes allow that.
template <std::size_t N>
bool try_scalars(std::size_t index, const Tensor& a, const Tensor& b, Tensor& y) {
  const RuleRow& row = kRuleTable[index];
  Session* session = thread_state.recording;
  if (thread_state.detour != 0 || (session != nullptr && thread_state.flat != session)) {
    return false;
  }
  const kernels::OpName name(row.op.name);
  const std::array<Slot, 2> slots{slot_of(session, a), N == 2 ? slot_of(session, b) : 0};
  const std::array values{handle_of(a).scalar(), handle_of(b).scalar()};
  y = real_scalar(row.value(values[0], values[1]), a.dtype());
  if ((slots[0] | slots[1]) != 0) {
    const auto partial = [&](std::size_t i) {
      return slots[i] == 0 ? 0 : row.slopes[i].partial(values[0], values[1], handle_of(y).scalar());
    };
    session->reserve_entry();
    handle_of(y).set_id(session->append_flat(slots[0], partial(0), slots[1], partial(1), index));
  }
  return true;
}

/// A buffer for the result: that of a dying operand if it can be, or else a fresh one.
template <std::size_t N>
[[gnu::always_inline]] inline Array result_buffer(const OperandList<N>& operands,
                                                  const std::array<bool, 2>& broadcast,
                                                  const Shape& shape) {
  const kernels::Node* model = nullptr;
  for (std::size_t i = 0; i < N; ++i) {
    const Handle& handle = handle_of(**operands[i]);
    if (handle.is_array() && !broadcast[i]) {
      model = handle.node;
      if (operands[i]->is_dying() && kernels::is_writable(*model) &&
          !kernels::is_small_view(*model)) {
        return operands[i]->take_elements();
      }
    }
  }
  return model != nullptr ? Array::like(*model) : Array((*operands[0])->dtype(), shape);
}

template <std::size_t N>
[[gnu::always_inline]] inline Tensor compute(std::size_t index, const OperandList<N>& operands,
                                             std::array<bool, 2>& broadcast) {
  const Tensor& a = **operands.front();
  const Tensor& b = **operands.back();
  const DType dtype = a.dtype();
  if (!handle_of(a).is_array() && !handle_of(b).is_array()) {
    return real_scalar(kRuleTable[index].value(handle_of(a).scalar(), handle_of(b).scalar()),
                       dtype);
  }
  const std::array<kernels::Source, 2> sources{source_of(a), source_of(b)};
  Array out;
  if (N == 1 || a.rank() == 0 || b.rank() == 0 || a.shape() == b.shape()) [[likely]] {
    broadcast.front() = a.rank() < b.rank();
    broadcast.back() = b.rank() < a.rank();
    out = result_buffer(operands, broadcast, a.shape());
  } else {
    const Shape shape = kernels::broadcast_shapes(a.shape(), b.shape());
    broadcast.front() = a.shape() != shape;
    broadcast.back() = b.shape() != shape;
    out = result_buffer(operands, broadcast, shape);
  }
  kernels::map_into(kernels::value_loop(index, dtype), out.node(), std::span(sources.data(), N));
  return out;
}

template <std::size_t N>
Tensor run_recorded(Call& call, std::size_t index, const OperandList<N>& operands) {
  const RuleRow& row = kRuleTable[index];
  unsigned reads = 0;
  for (std::size_t i = 0; i < N; ++i) {
    reads |= call.is_tracked(i) ? row.slopes[i].reads : 0U;
  }
  // Saving comes first, since it is what keeps a needed operand from being overwritten.
  Tensor a = (reads & rules::kA) != 0 ? call.save(**operands.front()) : Tensor();
  Tensor b = (reads & rules::kB) != 0 ? call.save(**operands.back()) : Tensor();
  call.reserve();
  std::array<bool, 2> broadcast{};
  Tensor y = compute(index, operands, broadcast);
  call.output(y);

  auto* closure = call.place<RuleClosure>(index, std::move(a), std::move(b),
                                          (reads & rules::kY) != 0 ? call.save(y) : Tensor());
  const bool has_loops = handle_of(y).is_array() && is_real(y.dtype());
  if (has_loops) {
    closure->loops = &kernels::real_loops(y.dtype()).rules[index];
    closure->broadcast = broadcast;
  }
  call.finish(closure, has_loops);
  return y;
}

template <std::size_t N>
Tensor run_general(std::size_t index, const OperandList<N>& operands) {
  const Tensor& a = **operands.front();
  const Tensor& b = **operands.back();
  if (Tensor y;
      !handle_of(a).is_array() && !handle_of(b).is_array() && try_scalars<N>(index, a, b, y)) {
    return y;
  }
  Call call =
      std::apply([&](auto*... each) { return Call(kRuleTable[index].op, **each...); }, operands);
  if (call.is_recorded()) {
    return run_recorded(call, index, operands);
  }
  std::array<bool, 2> broadcast{};
  return call.constant(compute(index, operands, broadcast));
}

Handle release(Tensor y) { return std::exchange(handle_of(y), {}); }

template <std::same_as<Operand>... T>
Handle run(std::size_t index, T&... each);

template <std::same_as<Operand>... T>
[[gnu::noinline]] Handle run_unaligned(std::size_t index, T&... each) {
  const OperandList<sizeof...(T)> operands{&each...};
  const Tensor& a = **operands.front();
  const Tensor& b = **operands.back();
  if (!is_real(a.dtype()) || a.dtype() != b.dtype()) {
    promote_operands(kRuleTable[index], operands);
    if (is_real(a.dtype())) {
      return run(index, each...);
    }
  }
  return release(run_general(index, operands));
}

template <std::same_as<Operand>... T>
[[gnu::noinline]] Handle run(std::size_t index, T&... each) {
  const OperandList<sizeof...(T)> operands{&each...};
  const kernels::Node* model =
      aligned_model(handle_of(**operands.front()), handle_of(**operands.back()));
  return model != nullptr && thread_state.detour == 0 ? run_aligned(index, operands, *model)
                                                      : run_unaligned(index, each...);
}

}  // namespace

const char* rule_name(std::size_t row) { return kRuleTable[row].op.name; }

Handle apply_rule(std::size_t row, Operand x) {
  if (row == rules::kRow<rules::kAbs> && is_complex(x->dtype())) {
    return release(magnitude(kRuleTable[row].op, *x));
  }
  return run(row, x);
}

Handle apply_rule(std::size_t row, Operand a, Operand b) { return run(row, a, b); }

}  // namespace xtape::detail
