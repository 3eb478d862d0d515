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

/// Calls `visit` with each saved value that a slope reads.
template <class Visit>
void each_read(const Record& record, const kernels::SlopeLoop& slope, const Visit& visit) {
  for (unsigned reads = slope.reads; reads != 0; reads &= reads - 1) {
    visit(source_of(record.read_by_slope(std::countr_zero(reads))));
  }
}

/// Whether it is the cotangent that a closing `sum` hands down.
bool is_all_ones(const Array& g) {
  return g.node().layout == kernels::Layout::uniform &&
         (g.dtype() == DType::float64 ? *g.data<double>() : *g.data<float>()) == 1;
}

/// Adds the gradient of one input.
[[gnu::noinline, gnu::flatten]] void add_term(const Record& record, std::size_t input,
                                              Array& cotangent, bool is_last, Adjoints& adjoints) {
  const Slot slot = record.inputs[input];
  // Otherwise the term is formed on its own, and then added.
  const bool is_apart = record.is_broadcast[input] || adjoints.count_term(slot, cotangent.dtype());
  const auto hand_over = [&](Array gradient) {
    is_apart ? adjoints.add(slot, std::move(gradient)) : adjoints.put(slot, std::move(gradient));
  };
  Array total = is_apart ? Array() : adjoints.take(slot);
  const SlopeLoop& slope = record.loops->slopes[input];
  if (!total && slope.is_one) {
    hand_over(is_last ? std::exchange(cotangent, {}) : cotangent);
    return;
  }

  if (!total && slope.is_operand && !record.is_broadcast[1 - input] && is_all_ones(cotangent)) {
    hand_over(peek(record.read_by_slope(1 - input)));  // As in sum(a * b), which is common.
    return;
  }

  std::array<Source, kernels::kMaxLoopInputs> sources{total ? Source(total) : Source(&kZeroElement),
                                                      cotangent};
  std::size_t count = 2;
  each_read(record, slope, [&](Source saved) { sources[count++] = saved; });
  Array out = total && total.is_writable()         ? std::move(total)
              : is_last && cotangent.is_writable() ? std::exchange(cotangent, {})
                                                   : Array::like(cotangent.node());
  kernels::map_into(slope.add, out.node(), std::span(sources.data(), count));
  hand_over(std::move(out));
}

/// The same, straight through the loop if all is aligned.
void add_aligned_term(const Record& record, std::size_t input, Array& cotangent, bool is_last,
                      Adjoints& adjoints) {
  const Slot slot = record.inputs[input];
  const Node& factor = cotangent.node();
  const bool reached = !record.is_broadcast[input] && adjoints.has_array(slot);
  if (!record.is_aligned || record.is_broadcast[input] || !cotangent.is_contiguous() ||
      (reached && !kernels::is_writable(adjoints.node(slot))) ||
      adjoints.count_term(slot, factor.dtype)) [[unlikely]] {
    add_term(record, input, cotangent, is_last, adjoints);
    return;
  }

  const SlopeLoop& slope = record.loops->slopes[input];
  if (!reached && slope.is_one) {
    adjoints.put(slot, is_last ? std::exchange(cotangent, {}) : cotangent);
    return;
  }
  if (!reached) {
    adjoints.put(slot, is_last && cotangent.is_writable() ? std::exchange(cotangent, {})
                                                          : Array::like(factor));
  }
  std::byte* total = adjoints.node(slot).data;
  std::array<const void*, kernels::kMaxLoopInputs> data;
  data[0] = reached ? static_cast<const void*>(total) : &kZeroElement;
  data[1] = factor.data;
  unsigned repeated = reached ? 0 : 1;
  std::size_t count = 2;
  each_read(record, slope, [&](Source saved) {
    repeated |= static_cast<unsigned>(saved.node == nullptr) << count;
    data[count++] = saved.data;
  });
  slope.add(factor.size, total, data.data(), repeated);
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
    add_aligned_term(record, 1 - last, cotangent, false, adjoints);
  }
  add_aligned_term(record, last, cotangent, true, adjoints);
}

}  // namespace xtape::detail
