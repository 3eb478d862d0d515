#include <algorithm>
#include <functional>
#include <unordered_map>
#include <xtape/kernels/logic.hpp>
#include <xtape/kernels/rows.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/layout.hpp>
#include <xtape/ops/queries.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

XTAPE_OP(kShape, "shape", Gradient::none);
XTAPE_OP(kShapeN, "shape_n", Gradient::none);
XTAPE_OP(kRank, "rank", Gradient::none);
XTAPE_OP(kSize, "size", Gradient::none);
XTAPE_OP(kBroadcastGradientArgs, "broadcast_gradient_args", Gradient::none);
XTAPE_OP(kInvertPermutation, "invert_permutation", Gradient::none);
XTAPE_OP(kOneHot, "one_hot", Gradient::none);
XTAPE_OP(kUnique, "unique", Gradient::none);

Tensor extents_of(const Tensor& x) {
  return std::vector<Index>(x.shape().begin(), x.shape().end());
}

void end_without_gradient(Call& call) {
  call.record([](std::span<Tensor> /*cotangents*/, Sink& /*sink*/) {});
}

struct ElementHash {
  template <class T>
  std::size_t operator()(T element) const {
    if constexpr (detail::Complex<T>) {
      return (31 * (*this)(element.real())) + (*this)(element.imag());
    } else {
      return std::hash<T>()(element);
    }
  }
};

/// Numbers the distinct elements into `places`, and returns where each first appears.
template <class T>
std::vector<Index> number_distinct(std::span<const T> elements, Index* places) {
  std::unordered_map<T, Index, ElementHash> seen;
  std::vector<Index> firsts;
  for (Index i = 0; const T element : elements) {
    const auto next = static_cast<Index>(firsts.size());
    // Each NaN is distinct, and would only lengthen one bucket.
    places[i] =
        std::equal_to()(element, element) ? seen.try_emplace(element, next).first->second : next;
    if (places[i] == next) {
      firsts.push_back(i);
    }
    ++i;
  }
  return firsts;
}

}  // namespace

Tensor shape(const Tensor& x) { return Call(kShape, x).constant(extents_of(x)); }
Tensor rank(const Tensor& x) { return Call(kRank, x).constant(x.rank()); }
Tensor size(const Tensor& x) { return Call(kSize, x).constant(x.size()); }

std::vector<Tensor> shape_n(const TensorList& tensors) {
  Call call(kShapeN, tensors);
  std::vector<Tensor> shapes;
  for (const Tensor& x : tensors) {
    call.output(shapes.emplace_back(extents_of(x)));
  }
  end_without_gradient(call);
  return shapes;
}

std::pair<Dims, Dims> broadcast_gradient_args(const Shape& a, const Shape& b) {
  const kernels::OpName name(kBroadcastGradientArgs.name);
  kernels::checked_size(a);
  kernels::checked_size(b);
  const Index axes = kernels::broadcast_shapes(a, b).rank();
  const auto summed = [&](const Shape& own) {
    Dims list;
    for (Index axis = 0, lead = axes - own.rank(); axis < axes && a != b; ++axis) {
      if (axis < lead || own[axis - lead] == 1) {
        list.push_back(axis);
      }
    }
    return list;
  };
  return {summed(a), summed(b)};
}

Tensor invert_permutation(const Tensor& x) {
  Call call(kInvertPermutation, x);
  detail::require_rank(x, 1, "x");
  const Array entries = detail::integer_value(x, "x");
  const Array y(DType::int64, x.shape());
  std::ranges::fill(y.elements<Index>(), -1);
  for (Index i = 0; const Index entry : entries.elements<Index>()) {
    if (entry < 0 || entry >= x.size() || y.data<Index>()[entry] >= 0) {
      fail<IndexError>("x[", i, "] = ", entry, " is repeated or out of range for a permutation of ",
                       x.size());
    }
    y.data<Index>()[entry] = i++;
  }
  return call.constant(kernels::cast(y, x.dtype()));
}

Tensor one_hot(const Tensor& indices, Integer depth, Operand on, Operand off, Axis axis) {
  Call call(kOneHot, indices, *on, *off);
  detail::require_rank(*on, 0, "on");
  detail::require_rank(*off, 0, "off");
  const Index at = kernels::wrap_axis(axis, indices.shape(), 1);
  const DType dtype = detail::common_dtype(on, off);
  const Array entries = detail::integer_value(indices, "indices");
  const Array hot =
      kernels::zeros(DType::boolean, kernels::spliced(indices.shape(), at, at, {depth}));
  const Index inner = kernels::product(indices.shape(), at, indices.rank());
  for (Index i = 0; const Index entry : entries.elements<Index>()) {
    if (entry >= 0 && entry < depth) {
      hot.data<bool>()[((((i / inner) * depth) + entry) * inner) + (i % inner)] = true;
    }
    ++i;
  }
  return call.constant(
      kernels::where(hot, detail::value_as(*on, dtype), detail::value_as(*off, dtype)));
}

Unique unique(const Tensor& x) {
  Call call(kUnique, x);
  detail::require_rank(x, 1, "x");
  const Array flat = kernels::contiguous(value_of(x));
  const Array places(DType::int64, x.shape());
  const Tensor firsts = kernels::visit(x.dtype(), [&]<class T>() {
    return number_distinct<T>(flat.elements<T>(), places.data<Index>());
  });
  Unique result{.values = kernels::take(flat, {value_of(firsts)}), .indices = places};
  call.output(result.values);
  call.output(result.indices);
  end_without_gradient(call);
  return result;
}

}  // namespace xtape
