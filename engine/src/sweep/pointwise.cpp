#include "pointwise.hpp"

#include <array>
#include <bit>
#include <xtape/detail/value.hpp>

namespace xtape::detail {
namespace {

using kernels::Array;
using kernels::Node;
using kernels::SlopeLoop;
using kernels::Source;

/// Zero, as a float or as a double.
constexpr double kZeroElement = 0;

/// Whether it is the cotangent that a closing `sum` hands down.
bool is_all_ones(const Array& g) {
  return g.node().layout == kernels::Layout::uniform &&
         (g.dtype() == DType::float64 ? *g.data<double>() : *g.data<float>()) == 1;
}

/// Adds the gradient of one input. The last may take the cotangent's buffer.
void add_term(const Record& record, std::size_t input, Array& cotangent, bool is_last,
              Adjoints& adjoints) {
  const Slot slot = record.inputs[input];
  const SlopeLoop& slope = record.loops->slopes[input];
  const Node& factor = cotangent.node();
  // Such a term is formed on its own, and then added.
  const bool is_apart = record.is_broadcast[input] || adjoints.count_term(slot, factor.dtype);
  const Node* total = !is_apart && adjoints.has_array(slot) ? &adjoints.node(slot) : nullptr;
  Array fresh;
  if (total == nullptr && slope.is_one) {
    fresh = is_last ? std::exchange(cotangent, {}) : cotangent;
  } else if (total == nullptr && slope.is_operand && is_all_ones(cotangent) &&
             !record.is_broadcast[1 - input]) [[unlikely]] {
    fresh = peek(record.read_by_slope(1 - input));  // As in sum(a * b).
  } else {
    const bool is_in_place = total != nullptr && kernels::is_writable(*total);
    if (!is_in_place) {
      fresh =
          is_last && cotangent.is_writable() ? std::exchange(cotangent, {}) : Array::like(factor);
    }
    kernels::LoopCall::Room room;
    kernels::LoopCall call(is_in_place ? *total : fresh.node(), room);
    call.add(total != nullptr ? Source(*total) : Source(&kZeroElement));
    call.add(factor);
    for (unsigned reads = slope.reads; reads != 0; reads &= reads - 1) {
      call.add(source_of(record.read_by_slope(std::countr_zero(reads))));
    }
    call.run(slope.add);
    if (is_in_place) {
      return;
    }
    if (total != nullptr) [[unlikely]] {
      adjoints.take(slot);
    }
  }
  is_apart ? adjoints.add(slot, std::move(fresh)) : adjoints.put(slot, std::move(fresh));
}

}  // namespace

[[gnu::noinline, gnu::flatten]] void differentiate_pointwise(const Record& record, Array cotangent,
                                                             const Plan& plan, Adjoints& adjoints) {
  const bool wants_first = plan.wants(record.inputs[0]);
  const bool wants_second = record.inputs.size() == 2 && plan.wants(record.inputs[1]);
  if (!wants_first && !wants_second) {
    return;
  }
  std::size_t last = wants_second ? 1 : 0;
  if (wants_first && wants_second) {
    // The last may take the cotangent's buffer, and so should be one that has a use for it.
    if (record.loops->slopes[0].is_one || adjoints.is_reached(record.inputs[1])) {
      last = 0;
    }
    add_term(record, 1 - last, cotangent, false, adjoints);
  }
  add_term(record, last, cotangent, true, adjoints);
}

}  // namespace xtape::detail
