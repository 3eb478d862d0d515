#include <algorithm>
#include <compare>
#include <numeric>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/plain_loop.hpp>
#include <xtape/kernels/sparse.hpp>

namespace xtape::kernels {
namespace {

/// A list of coordinates. With a rank that is known at compile time, entries compare as one
/// linear key and without a branch, whatever the extents are.
template <std::size_t Rank>
class Entries {
 public:
  explicit Entries(const Array& indices)
      : data_(indices.data<Index>()), count_(indices.shape()[0]), rank_(indices.shape()[1]) {}

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index rank() const {
    return Rank == std::dynamic_extent ? rank_ : static_cast<Index>(Rank);
  }
  [[nodiscard]] const Index* operator[](Index entry) const { return data_ + (entry * rank()); }

  [[nodiscard]] bool less(const Index* a, const Index* b) const {
    if constexpr (Rank == 1) {
      return a[0] < b[0];
    } else if constexpr (Rank == 2) {
      __extension__ using Key = unsigned __int128;
      const auto key = [](const Index* c) {
        return (static_cast<Key>(c[0]) << 64U) | static_cast<std::uint64_t>(c[1]);
      };
      return key(a) < key(b);
    } else {
      return std::lexicographical_compare(a, a + rank_, b, b + rank_);
    }
  }

 private:
  const Index* data_;
  Index count_;
  Index rank_;
};

template <class F>
auto with_entries(const Array& indices, const F& f) {
  switch (indices.shape()[1]) {
    case 1: return f(Entries<1>(indices));
    case 2: return f(Entries<2>(indices));
    default: return f(Entries<std::dynamic_extent>(indices));
  }
}

Rows blank_rows(Index count) { return {Array(DType::int64, {count})}; }

/// The first `count` rows, copied if that frees much.
Array leading(const Array& x, Index count) {
  const Array view = slice(x, Window::along(x.shape(), 0, 0, count));
  return is_small_view(view.node()) ? copy(view) : view;
}

}  // namespace

void check_coordinates(const Array& indices, const Shape& shape) {
  const Entries<std::dynamic_extent> entries(indices);
  for (Index i = 0; i < entries.count() && !shape.empty(); ++i) {
    const auto within = [](Index index, Index extent) { return index >= 0 && index < extent; };
    if (!std::equal(entries[i], entries[i + 1], shape.begin(), within)) {
      fail<IndexError>("entry ", i, " has index ", Dims(std::span(entries[i], shape.size())),
                       ", which is out of range for shape ", shape);
    }
  }
}

bool is_canonical(const Array& indices) {
  return with_entries(indices, [](const auto entries) {
    Index i = 1;
    while (i < entries.count() && entries.less(entries[i - 1], entries[i])) {
      ++i;
    }
    return i >= entries.count();
  });
}

Rows sorted_order(const Array& indices) {
  Rows order = blank_rows(indices.shape()[0]);
  const std::span<Index> numbers = order.numbers.elements<Index>();
  std::iota(numbers.begin(), numbers.end(), 0);
  with_entries(indices, [&](const auto entries) {
    const auto before = [&](Index a, Index b) { return entries.less(entries[a], entries[b]); };
    if (!std::ranges::is_sorted(numbers, before)) {
      std::ranges::stable_sort(numbers, before);
    }
  });
  return order;
}

Coalesced coalesce(const Array& indices) {
  const Rows order = sorted_order(indices);
  const Entries<std::dynamic_extent> entries(indices);
  const Array distinct(DType::int64, indices.shape());
  Rows places = blank_rows(entries.count());
  Index count = 0;
  const Index* last = nullptr;
  for (const Index entry : order.numbers.elements<Index>()) {
    if (count == 0 || entries.less(last, entries[entry])) {
      last = entries[entry];
      std::copy_n(last, entries.rank(), distinct.data<Index>() + (count++ * entries.rank()));
    }
    places.numbers.data<Index>()[entry] = count - 1;
  }
  return {leading(distinct, count), std::move(places)};
}

Merged merge(const Array& first, const Array& second) {
  return with_entries(first, [&]<class List>(const List a) {
    const List b(second);
    Merged merged{Array(DType::int64, {checked_add(a.count(), b.count()), a.rank()}),
                  blank_rows(a.count()), blank_rows(b.count())};
    auto* out = merged.indices.data<Index>();
    auto* a_places = merged.first_places.numbers.data<Index>();
    auto* b_places = merged.second_places.numbers.data<Index>();
    Index i = 0;
    Index j = 0;
    Index count = 0;
    const auto emit = [&](const Index* entry) {
      for (Index axis = 0; axis < a.rank(); ++axis) {
        *out++ = entry[axis];
      }
      return count++;
    };
    // Which list is ahead cannot be predicted, so both places are written and neither branches.
    while (i < a.count() && j < b.count()) {
      const bool a_is_next = !a.less(b[j], a[i]);
      const bool b_is_next = !a.less(a[i], b[j]);
      a_places[i] = b_places[j] = emit(std::array{b[j], a[i]}[a_is_next]);
      i += a_is_next;
      j += b_is_next;
    }
    for (; i < a.count(); ++i) {
      a_places[i] = emit(a[i]);
    }
    for (; j < b.count(); ++j) {
      b_places[j] = emit(b[j]);
    }
    merged.indices = leading(merged.indices, count);
    return merged;
  });
}

Rows find_entries(const Array& indices, const Array& list) {
  const Rows wanted = sorted_order(indices);
  const Rows offered = sorted_order(list);
  const Entries<std::dynamic_extent> a(indices);
  const Entries<std::dynamic_extent> b(list);
  Rows places = blank_rows(a.count());
  const std::span<const Index> candidates = offered.numbers.elements<Index>();
  auto next = candidates.begin();
  for (const Index entry : wanted.numbers.elements<Index>()) {
    next = std::find_if(next, candidates.end(), [&](Index k) { return !a.less(b[k], a[entry]); });
    const bool found = next != candidates.end() && !a.less(a[entry], b[*next]);
    places.numbers.data<Index>()[entry] = found ? *next : kNoRow;
  }
  return places;
}

Rows true_offsets(const Array& mask) {
  const Array flat = contiguous(mask);
  Rows offsets = blank_rows(std::ranges::count(flat.elements<bool>(), true));
  auto* next = offsets.numbers.data<Index>();
  for (Index i = 0; i < flat.size(); ++i) {
    if (flat.data<bool>()[i]) {
      *next++ = i;
    }
  }
  return offsets;
}

Rows inverse(const Rows& rows, Index count) {
  Rows result = blank_rows(count);
  std::ranges::fill(result.numbers.elements<Index>(), kNoRow);
  for (Index i = 0; const Index row : rows.numbers.elements<Index>()) {
    result.numbers.data<Index>()[row] = i++;
  }
  return result;
}

Array coordinates_of(const Rows& offsets, const Shape& shape) {
  Array indices(DType::int64, {offsets.numbers.size(), shape.rank()});
  auto* out = indices.data<Index>();
  for (const Index offset : offsets.numbers.elements<Index>()) {
    out = std::ranges::copy(unravel(offset, shape), out).out;
  }
  return indices;
}

Array sparse_product(const MatrixPattern& pattern, const Array& values, const Array& dense) {
  const Index width = dense.shape()[1];
  Array out = zeros(dense.dtype(), {pattern.rows(), width});
  const Array factors = contiguous(values);
  const Array source = contiguous(dense);
  const Index* to = pattern.indices.data<Index>() + pattern.row_axis();
  const Index* from = pattern.indices.data<Index>() + 1 - pattern.row_axis();
  visit(out.dtype(), [&]<class T>() {
    T* const y = out.data<T>();
    const T* const x = source.data<T>();
    const std::span<const T> entries = factors.elements<T>();
    // A vector's sum stays in a register for as long as the row does not change.
    for (std::size_t e = 0; width == 1 && e < entries.size();) {
      const Index row = to[2 * e];
      T sum = y[row];
      for (; e < entries.size() && to[2 * e] == row; ++e) {
        sum = plus(sum, times(entries[e], x[from[2 * e]]));
      }
      y[row] = sum;
    }
    for (std::size_t e = 0; width > 1 && e < entries.size(); ++e) {
      T* target = y + (to[2 * e] * width);
      std::transform(
          target, target + width, x + (from[2 * e] * width), target,
          [factor = entries[e]](T sum, T term) { return plus(sum, times(factor, term)); });
    }
  });
  return out;
}

Array sampled_product(const MatrixPattern& pattern, const Array& left, const Array& right) {
  const Index width = left.shape()[1];
  Array out(left.dtype(), {pattern.indices.shape()[0]});
  const Array a = contiguous(left);
  const Array b = contiguous(right);
  const Index* at = pattern.indices.data<Index>();
  visit_floating(out.dtype(), [&]<class T>() {
    for (T& entry : out.elements<T>()) {
      const T* row = a.data<T>() + (at[pattern.row_axis()] * width);
      entry = std::inner_product(row, row + width,
                                 b.data<T>() + (at[1 - pattern.row_axis()] * width), T{});
      at += 2;
    }
  });
  return out;
}

}  // namespace xtape::kernels
