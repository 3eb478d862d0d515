#include "pointwise.hpp"

#include <xtape/detail/value.hpp>

namespace xtape::detail {

using kernels::Array;
using kernels::Source;

void differentiate_pointwise(const Record& record, Array cotangent, const Plan& plan,
                             Adjoints& adjoints) {
  const PointwiseClosure& closure = pointwise_closure(record);
  const WantedTerms wanted(record, plan);
  for (const std::size_t& input : wanted) {
    const PointwiseClosure::Term& term = closure.terms[input];
    const Slot slot = record.inputs[input];
    const bool is_last = &input + 1 == wanted.end();
    if (term.passes) {
      adjoints.add(slot, is_last ? std::exchange(cotangent, {}) : cotangent);
      continue;
    }
    Array total = term.broadcast ? Array() : adjoints.take(slot);
    std::array<Source, kernels::kMaxLoopInputs> sources{
        total ? Source(total) : Source(&kZeroElement), cotangent};
    std::size_t count = 2;
    for (std::size_t k = 0; k < closure.saved.size(); ++k) {
      if (((term.reads >> k) & 1U) != 0) {
        sources[count++] = source_of(closure.saved[k]);
      }
    }
    Array out;
    if (total && total.is_writable()) {
      out = std::move(total);
    } else {
      out = is_last && cotangent.is_writable() ? std::exchange(cotangent, {})
                                               : Array::like(cotangent.node());
    }
    kernels::map_into(term.add_slope, out.node(), std::span(sources.data(), count));
    if (term.broadcast) {
      adjoints.add(slot, std::move(out));
    } else {
      adjoints.put(slot, std::move(out));
    }
  }
}

}  // namespace xtape::detail
