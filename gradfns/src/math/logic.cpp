#include <array>
#include <xtape/kernels/logic.hpp>
#include <xtape/kernels/loops.hpp>
#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/logic.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

using detail::Relation;
using detail::value_as;
using kernels::Comparison;

/// In the order of `Relation`.
XTAPE_INITIALISE_FIRST const std::array<BuiltinOp, 9> kRelations{
    BuiltinOp("equal", Gradient::none),       BuiltinOp("not_equal", Gradient::none),
    BuiltinOp("less", Gradient::none),        BuiltinOp("less_equal", Gradient::none),
    BuiltinOp("greater", Gradient::none),     BuiltinOp("greater_equal", Gradient::none),
    BuiltinOp("logical_and", Gradient::none), BuiltinOp("logical_or", Gradient::none),
    BuiltinOp("logical_xor", Gradient::none)};
XTAPE_OP(kLogicalNot, "logical_not", Gradient::none);
XTAPE_OP(kIsNan, "isnan", Gradient::none);
XTAPE_OP(kIsInf, "isinf", Gradient::none);
XTAPE_OP(kIsFinite, "isfinite", Gradient::none);
XTAPE_OP(kWhere, "where");
XTAPE_OP(kClip, "clip");

Array evaluate(Relation relation, const Array& first, const Array& second) {
  if (relation != Relation::equal && relation != Relation::not_equal) {
    detail::require_not_complex(first.dtype(), "an operand");
  }
  switch (relation) {
    case Relation::equal: return kernels::compare(Comparison::equal, first, second);
    case Relation::less: return kernels::compare(Comparison::less, first, second);
    case Relation::less_equal: return kernels::compare(Comparison::less_equal, first, second);
    case Relation::greater: return kernels::compare(Comparison::less, second, first);
    case Relation::greater_equal: return kernels::compare(Comparison::less_equal, second, first);
    case Relation::logical_and: return kernels::where(first, second, first);
    case Relation::logical_or: return kernels::where(first, first, second);
    default: return kernels::compare(Comparison::not_equal, first, second);
  }
}

Tensor test_property(const detail::Op& op, kernels::Property property, const Tensor& x) {
  Call call(op, x);
  return call.constant(kernels::has_property(property, value_of(x)));
}

}  // namespace

Tensor detail::relate(Relation relation, Operand a, Operand b) {
  Call call(kRelations[static_cast<std::size_t>(relation)], *a, *b);
  const DType dtype = relation >= Relation::logical_and ? DType::boolean : common_dtype(a, b);
  return call.constant(evaluate(relation, value_as(*a, dtype), value_as(*b, dtype)));
}

Tensor logical_not(const Tensor& x) {
  Call call(kLogicalNot, x);
  return call.constant(detached(x) == false);
}

Tensor isnan(const Tensor& x) { return test_property(kIsNan, kernels::Property::nan, x); }
Tensor isinf(const Tensor& x) { return test_property(kIsInf, kernels::Property::infinite, x); }
Tensor isfinite(const Tensor& x) { return test_property(kIsFinite, kernels::Property::finite, x); }

Tensor where(Operand condition, Operand chosen, Operand otherwise) {
  Call call(kWhere, *condition, *chosen, *otherwise);
  if (condition->dtype() != DType::boolean) {
    fail<TypeError>("the condition must be bool, but is ", condition->dtype());
  }
  const DType dtype = detail::common_dtype(chosen, otherwise);
  return call.record(
      kernels::where(value_of(*condition), value_as(*chosen, dtype), value_as(*otherwise, dtype)),
      [mask = call.save(*condition)](const Tensor& g, Sink& sink) {
        if (sink.wants(1)) {
          sink.add(1, where(mask, g, 0.0));
        }
        if (sink.wants(2)) {
          sink.add(2, where(mask, 0.0, g));
        }
      });
}

Tensor clip(Operand x, Operand low, Operand high) {
  Call call(kClip, *x, *low, *high);
  const DType dtype =
      x.is_literal() && low.is_literal()
          ? kernels::promote(detail::common_dtype(x, high), detail::common_dtype(low, high))
          : detail::promote(detail::common_dtype(x, low), high);
  const Tensor value = value_as(*x, dtype);
  const Tensor raised = maximum(value, Tensor(value_as(*low, dtype)));
  const Tensor y = minimum(raised, Tensor(value_as(*high, dtype)));
  if (!call.is_recorded()) {
    return call.constant(y);
  }
  return call.record(y, [below = call.save(value < raised), above = call.save(y < raised)](
                            const Tensor& g, Sink& sink) {
    const Tensor unclipped = where(above, 0.0, g);
    sink.add(0, where(below, 0.0, unclipped));
    if (sink.wants(1)) {
      sink.add(1, where(below, unclipped, 0.0));
    }
    if (sink.wants(2)) {
      sink.add(2, where(above, g, 0.0));
    }
  });
}

}  // namespace xtape
