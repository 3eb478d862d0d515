#include "pointwise.hpp"

namespace xtape::detail {
namespace {

using kernels::Array;
using kernels::Node;
using kernels::Source;
using Term = PointwiseClosure::Term;

/// Sets `out` to `total`, or zero if there is none, plus the cotangent times the term's slope.
[[gnu::noinline]] void add_slope(const PointwiseClosure& closure, const Term& term, const Node& out,
                                 const Node* total, const Node& cotangent) {
  std::array<Source, kernels::kMaxLoopInputs> sources{
      total != nullptr ? Source(*total) : Source(&kZeroElement), cotangent};
  std::size_t count = 2;
  each_read(closure, term, [&](Source saved) { sources[count++] = saved; });
  kernels::map_into(term.add_slope, out, std::span(sources.data(), count));
}

/// The same, where the closure is aligned and the other arrays are contiguous.
void add_aligned_slope(const PointwiseClosure& closure, const Term& term, const Node& out,
                       const Node* total, const Node& cotangent) {
  std::array<const void*, kernels::kMaxLoopInputs> data;
  data[0] = total != nullptr ? Source(*total).data : &kZeroElement;
  data[1] = cotangent.data;
  unsigned repeated = total == nullptr ? 1 : 0;
  std::size_t count = 2;
  each_read(closure, term, [&](Source saved) {
    repeated |= static_cast<unsigned>(saved.node == nullptr) << count;
    data[count++] = saved.data;
  });
  term.add_slope(out.size, out.data, data.data(), repeated);
}

/// Gives an input its gradient. Its slot is empty, unless the input was broadcast.
[[gnu::always_inline]] inline void hand_over(Adjoints& adjoints, Slot slot, Array gradient,
                                             bool broadcast) {
  if (broadcast) {
    adjoints.add(slot, std::move(gradient));
  } else {
    adjoints.put(slot, std::move(gradient));
  }
}

}  // namespace

void differentiate_pointwise(const Record& record, Array cotangent, const Plan& plan,
                             Adjoints& adjoints) {
  const PointwiseClosure& closure = pointwise_closure(record);
  const Node& factor = cotangent.node();
  const WantedTerms wanted(record, plan);
  for (const std::size_t& input : wanted) {
    const Term& term = closure.terms[input];
    const Slot slot = record.inputs[input];
    const bool is_last = &input + 1 == wanted.end();
    // A slope of 1 needs no loop, if the input's adjoint can be the cotangent or sum it.
    if (term.passes && (term.broadcast || !adjoints.is_reached(slot))) {
      hand_over(adjoints, slot, is_last ? std::exchange(cotangent, {}) : cotangent, term.broadcast);
      continue;
    }
    Array total = term.broadcast ? Array() : adjoints.take(slot);
    const Node* so_far = total ? &total.node() : nullptr;
    const bool aligned =
        closure.aligned && cotangent.is_contiguous() && (!total || total.is_contiguous());
    Array out = total && total.is_writable()         ? std::move(total)
                : is_last && cotangent.is_writable() ? std::exchange(cotangent, {})
                                                     : Array::like(factor);
    if (aligned) {
      add_aligned_slope(closure, term, out.node(), so_far, factor);
    } else {
      add_slope(closure, term, out.node(), so_far, factor);
    }
    hand_over(adjoints, slot, std::move(out), term.broadcast);
  }
}

}  // namespace xtape::detail
