#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/loops.hpp>
#include <xtape/kernels/parallel.hpp>
#include <xtape/kernels/plain_loop.hpp>
#include <xtape/kernels/pool.hpp>
#include <xtape/kernels/rows.hpp>
#include <xtape/kernels/sparse.hpp>

#include "walk.hpp"

namespace xtape::kernels {
namespace {

/// An array seen as [outer, extent, width].
struct RowLayout {
  Index outer;
  Index extent;
  Index width;

  RowLayout(const Shape& shape, const Rows& rows)
      : outer(product(shape, 0, rows.first_axis)),
        extent(product(shape, rows.first_axis, rows.last_axis)),
        width(product(shape, rows.last_axis, shape.rank())) {}
};

Array as_int64(const Array& indices) {
  // An empty list has no natural type.
  if (!is_integer(indices.dtype()) && indices.size() > 0) {
    fail<TypeError>("indices must be integers, but are ", indices.dtype());
  }
  return contiguous(cast(indices, DType::int64));
}

Index wrap_entry(const Array& indices, Index entry, const Shape& shape, Index axis) {
  const Index index = indices.data<Index>()[entry];
  if (index < -shape[axis] || index >= shape[axis]) {
    fail<IndexError>("indices", unravel(entry, indices.shape()), " = ", index,
                     " is out of range for axis ", axis, " of shape ", shape);
  }
  return index < 0 ? index + shape[axis] : index;
}

/// Whether all lie in [0, extent). Only sign bits are tested, so that the loop vectorises.
bool all_in_range(std::span<const Index> indices, Index extent) {
  const auto last = static_cast<std::uint64_t>(extent - 1);
  std::uint64_t signs = 0;
  for (const Index index : indices) {
    signs |= static_cast<std::uint64_t>(index) | (last - static_cast<std::uint64_t>(index));
  }
  return static_cast<Index>(signs) >= 0;
}

constexpr std::integral_constant<Index, 1> kOneElement;

/// Calls `f(chosen, row)` with the element offsets of each chosen row in [first, last), in the
/// chosen array and in the whole one. `row` is negative for `kNoRow`. The width of a row may be a
/// constant.
template <class Width, class F>
void each_row(const Array& whole, const Rows& rows, Width width, Index first, Index last,
              const F f) {
  constexpr Index kFitsInCache = 4096;
  constexpr Index kLookAhead = 32;  // Random rows each miss the cache, and so are asked for early.
  const RowLayout layout(whole.shape(), rows);
  const Index row_bytes = width * item_size(whole.dtype());
  const Index* numbers = rows.numbers.data<Index>();
  const Index count = rows.numbers.size();
  const Index last_to_ask = whole.size() > kFitsInCache ? last - kLookAhead : first;
  for (Index outer = 0; outer < layout.outer; ++outer) {
    const std::byte* plane = whole.data() + (outer * layout.extent * row_bytes);
    for (Index i = first; i < last; ++i) {
      if (i < last_to_ask) {
        __builtin_prefetch(plane + (numbers[i + kLookAhead] * row_bytes));
      }
      const Index number = numbers[i];
      f(((outer * count) + i) * width,
        number == kNoRow ? kNoRow : ((outer * layout.extent) + number) * width);
    }
  }
}

/// Takes a few rows of a strided array, without copying the whole of it first.
void take_by_views(const Array& out, const Array& x, const Rows& rows) {
  const Shape indexed = part(x.shape(), rows.first_axis, rows.last_axis);
  const Index count = rows.numbers.size();
  const Array list = reshape(out, spliced(x.shape(), rows.first_axis, rows.last_axis, {count}));
  for (Index i = 0; i < count; ++i) {
    const Array target = slice(list, Window::along(list.shape(), rows.first_axis, i, 1));
    const Index number = rows.numbers.data<Index>()[i];
    if (number == kNoRow) {
      fill_zero(target);
      continue;
    }
    const Dims coordinates = unravel(number, indexed);
    const Index offset = std::inner_product(coordinates.begin(), coordinates.end(),
                                            x.strides().begin() + rows.first_axis, Index{0});
    const Dims strides = spliced(x.strides(), rows.first_axis, rows.last_axis, {0});
    copy_into(target, x.view(target.shape(), strides, offset));
  }
}

/// Sums the updates of each distinct row in double precision, and then adds each sum once.
void add_to_rows_widely(const Array& target, const Rows& rows, const Array& updates) {
  const DType wide = promote(target.dtype(), DType::float64);
  if (target.size() <= 8 * updates.size()) {
    const Array sums = writable(cast(target, wide));
    add_to_rows(sums, rows, cast(updates, wide));
    copy_into(target, cast(sums, target.dtype()));
    return;
  }
  const Coalesced distinct = coalesce(reshape(rows.numbers, {rows.numbers.size(), 1}));
  const Rows once{reshape(distinct.indices, {distinct.indices.size()}), rows.first_axis,
                  rows.last_axis};
  const Array sums = writable(cast(take(target, once), wide));
  add_to_rows(sums, {distinct.places.numbers, rows.first_axis, rows.first_axis + 1},
              cast(updates, wide));
  put_rows(target, once, cast(sums, target.dtype()));
}

/// Whether some row may be chosen so often that adding to it one by one would lose digits.
bool may_repeat_often(const Rows& rows) {
  constexpr Index kOften = 64;
  if (rows.numbers.size() <= kOften) {
    return false;
  }
  // Rows share counters, which can only overstate how often one is chosen.
  PoolVector<std::uint8_t> counts(std::bit_ceil(static_cast<std::size_t>(rows.numbers.size())));
  return std::ranges::any_of(rows.numbers.elements<Index>(), [&](Index row) {
    return ++counts[static_cast<std::size_t>(row) & (counts.size() - 1)] > kOften;
  });
}

}  // namespace

Shape Rows::chosen_shape(const Shape& whole) const {
  return spliced(whole, first_axis, last_axis, numbers.shape());
}

Rows rows_along(const Array& indices, const Shape& shape, Index axis) {
  Array given = as_int64(indices);
  if (all_in_range(given.elements<Index>(), shape[axis])) {
    return {std::move(given), axis, axis + 1};
  }
  Array numbers(DType::int64, given.shape());
  for (Index i = 0; i < given.size(); ++i) {
    numbers.data<Index>()[i] = wrap_entry(given, i, shape, axis);
  }
  return {std::move(numbers), axis, axis + 1};
}

Rows rows_at(const Array& indices, const Shape& shape) {
  if (indices.rank() == 0 || indices.shape().back() > shape.rank()) {
    fail<ShapeError>("indices have shape ", indices.shape(),
                     ", but their last axis must hold at most ", shape.rank(),
                     " coordinates into shape ", shape);
  }
  const Index depth = indices.shape().back();
  const Shape batch = part(indices.shape(), 0, indices.rank() - 1);
  if (depth == 1) {
    return {reshape(rows_along(indices, shape, 0).numbers, batch), 0, 1};
  }
  const Array given = as_int64(indices);
  Array numbers(DType::int64, batch);
  for (Index i = 0; i < numbers.size(); ++i) {
    Index number = 0;
    for (Index axis = 0; axis < depth; ++axis) {
      number = (number * shape[axis]) + wrap_entry(given, (i * depth) + axis, shape, axis);
    }
    numbers.data<Index>()[i] = number;
  }
  return {std::move(numbers), 0, depth};
}

Rows last_occurrences(const Rows& rows) {
  Rows result{copy(rows.numbers), rows.first_axis, rows.last_axis};
  const std::span<Index> numbers = result.numbers.elements<Index>();
  if (numbers.empty()) {
    return result;
  }
  PoolVector<std::uint8_t> seen(static_cast<std::size_t>(std::ranges::max(numbers) + 1));
  for (Index& number : std::views::reverse(numbers)) {
    if (number != kNoRow && std::exchange(seen[number], 1) != 0) {
      number = kNoRow;
    }
  }
  return result;
}

Array take(const Array& x, const Rows& rows) {
  constexpr Index kCostOfView = 64;  // In elements copied.
  Array out(x.dtype(), rows.chosen_shape(x.shape()));
  if (out.size() == 0) {
    return out;
  }
  if (!x.is_contiguous() && out.size() + (rows.numbers.size() * kCostOfView) < x.size()) {
    take_by_views(out, x, rows);
    return out;
  }
  if (!x.is_contiguous()) {
    return take(copy(x), rows);
  }
  const RowLayout layout(x.shape(), rows);
  const auto take_rows = [&](auto width, auto size) {
    parallel_for(rows.numbers.size(), layout.outer * layout.width, [&](Index first, Index last) {
      each_row(x, rows, width, first, last,
               [=, to = out.data(), from = x.data()](Index chosen, Index row) {
                 if (row == kNoRow) {
                   std::memset(to + (chosen * size), 0, width * size);
                 } else {
                   std::memcpy(to + (chosen * size), from + (row * size), width * size);
                 }
               });
    });
  };
  if (layout.width == 1) {
    visit_item_size(item_size(x.dtype()), [&]<Index Size>() {
      take_rows(kOneElement, std::integral_constant<Index, Size>());
    });
  } else {
    take_rows(layout.width, item_size(x.dtype()));
  }
  return out;
}

void add_to_rows(const Array& target, const Rows& rows, const Array& updates) {
  if (updates.size() == 0) {
    return;
  }
  if (real_part(target.dtype()) == DType::float32 && may_repeat_often(rows)) {
    add_to_rows_widely(target, rows, updates);
    return;
  }
  const bool uniform = updates.node().layout == Layout::uniform;
  if (!uniform && !updates.is_contiguous()) {
    add_to_rows(target, rows, copy(updates));
    return;
  }
  const Index step = uniform ? 0 : 1;
  const RowLayout layout(target.shape(), rows);
  const Loop add = value_loop(rules::kRow<rules::kAdd>, target.dtype());
  visit(target.dtype(), [&]<class T>() {
    T* to = target.data<T>();
    const T* from = updates.data<T>();
    const auto add_element = [=](Index chosen, Index row) {
      if (row != kNoRow) {
        to[row] = plus(to[row], from[chosen * step]);
      }
    };
    const auto add_row = [=](Index chosen, Index row) {
      if (row != kNoRow) {
        const std::array<const void*, 2> inputs{to + row, from + (chosen * step)};
        add(layout.width, to + row, inputs.data(), uniform ? 2 : 0);
      }
    };
    if (layout.width == 1) {
      each_row(target, rows, kOneElement, 0, rows.numbers.size(), add_element);
    } else {
      each_row(target, rows, layout.width, 0, rows.numbers.size(), add_row);
    }
  });
}

void put_rows(const Array& target, const Rows& rows, const Array& updates) {
  if (updates.size() == 0) {
    return;
  }
  const Array source = contiguous(updates);
  const RowLayout layout(target.shape(), rows);
  const Index size = item_size(target.dtype());
  each_row(target, rows, layout.width, 0, rows.numbers.size(), [&](Index chosen, Index row) {
    if (row != kNoRow) {
      copy_run(layout.width, size, target.data() + (row * size), size,
               source.data() + (chosen * size), size);
    }
  });
}

}  // namespace xtape::kernels
