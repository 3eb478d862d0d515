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

XTAPE_OP(kShape, "shape", SweepPolicy::none);
XTAPE_OP(kShapeN, "shape_n", SweepPolicy::none);
XTAPE_OP(kRank, "rank", SweepPolicy::none);
XTAPE_OP(kSize, "size", SweepPolicy::none);
XTAPE_OP(kBroadcastGradientArgs, "broadcast_gradient_args", SweepPolicy::none);
XTAPE_OP(kInvertPermutation, "invert_permutation", SweepPolicy::none);
XTAPE_OP(kOneHot, "one_hot", SweepPolicy::none);
XTAPE_OP(kUnique, "unique", SweepPolicy::none);

Tensor extents_of(const Tensor& x) {
  return std::vector<Index>(x.shape().begin(), x.shape().end());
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

Array inverse_permutation(const Tensor& x) {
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
  return kernels::cast(y, x.dtype());
}

Array hot_places(const Tensor& indices, Index depth, Index axis) {
  const Array entries = detail::integer_value(indices, "indices");
  Array hot =
      kernels::zeros(DType::boolean, kernels::spliced(indices.shape(), axis, axis, {depth}));
  const Index inner = kernels::product(indices.shape(), axis, indices.rank());
  for (Index i = 0; const Index entry : entries.elements<Index>()) {
    if (entry >= 0 && entry < depth) {
      hot.data<bool>()[((((i / inner) * depth) + entry) * inner) + (i % inner)] = true;
    }
    ++i;
  }
  return hot;
}

std::vector<Tensor> distinct_elements(const Tensor& x) {
  detail::require_rank(x, 1, "x");
  const Array flat = kernels::contiguous(value_of(x));
  const Array places(DType::int64, x.shape());
  const Tensor firsts = kernels::visit(x.dtype(), [&]<class T>() {
    return number_distinct<T>(flat.elements<T>(), places.data<Index>());
  });
  return {kernels::take(flat, {value_of(firsts)}), places};
}

}  // namespace

Tensor shape(const Tensor& x) {
  return compose(kShape, [&] { return extents_of(x); }, x);
}
Tensor rank(const Tensor& x) {
  return compose(kRank, [&] { return Tensor(x.rank()); }, x);
}
Tensor size(const Tensor& x) {
  return compose(kSize, [&] { return Tensor(x.size()); }, x);
}

std::vector<Tensor> shape_n(const TensorList& tensors) {
  const auto body = [&] {
    std::vector<Tensor> shapes(tensors.size());
    std::ranges::transform(tensors, shapes.begin(), extents_of);
    return shapes;
  };
  return compose(kShapeN, body);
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
  return compute(kInvertPermutation, inverse_permutation, x);
}

Tensor one_hot(const Tensor& indices, Integer depth, Operand on, Operand off, Axis axis) {
  const OpName name(kOneHot.name);
  detail::require_rank(*on, 0, "on");
  detail::require_rank(*off, 0, "off");
  const auto eval = [depth, at = kernels::wrap_axis(axis, indices.shape(), 1),
                     dtype = detail::common_dtype(on, off)](const Tensor& given, const Array& hot,
                                                            const Array& cold) {
    return kernels::where(hot_places(given, depth, at), kernels::cast(hot, dtype),
                          kernels::cast(cold, dtype));
  };
  return compute(kOneHot, eval, indices, *on, *off);
}

Unique unique(const Tensor& x) {
  const std::vector<Tensor> both = compute(kUnique, distinct_elements, x);
  return {.values = both[0], .indices = both[1]};
}

}  // namespace xtape
