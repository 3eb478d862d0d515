#include <algorithm>
#include <bit>
#include <cmath>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/order.hpp>
#include <xtape/kernels/pool.hpp>

namespace xtape::kernels {
namespace {

/// A key that is in the order of the numbers.
Index key_of(double x) {
  const auto size = std::bit_cast<Index>(std::abs(x));
  return std::isnan(x) ? std::numeric_limits<Index>::max() : x < 0 ? -size : size;
}

/// Contiguous, so that one sort serves every dtype.
Array keys_of(const Array& x) {
  if (!is_floating(x.dtype())) {
    return contiguous(cast(x, DType::int64));
  }
  const Array numbers = contiguous(cast(x, DType::float64));
  Array keys(DType::int64, x.shape());
  std::ranges::transform(numbers.elements<double>(), keys.data<Index>(), key_of);
  return keys;
}

/// The key of an element of a vector, which is read where it lies.
Index key_at(const Array& x, Index i) {
  const Index offset = i * x.strides()[0];
  switch (x.dtype()) {
    case DType::float64: return key_of(x.data<double>()[offset]);
    case DType::float32: return key_of(x.data<float>()[offset]);
    case DType::int64: return x.data<Index>()[offset];
    case DType::int32: return x.data<std::int32_t>()[offset];
    default: return x.data<bool>()[offset] ? 1 : 0;
  }
}

}  // namespace

Array sorted_indices(const Array& x, Index count, bool is_descending) {
  const Index length = x.shape().back();
  Array indices(DType::int64, spliced(x.shape(), x.rank() - 1, x.rank(), {count}));
  if (indices.size() == 0) {
    return indices;
  }
  const Array keys = keys_of(x);
  PoolVector<std::pair<Index, Index>> line(static_cast<std::size_t>(length));
  for (Index n = 0; n * length < keys.size(); ++n) {
    for (Index i = 0; const Index key : keys.elements<Index>().subspan(n * length, length)) {
      line[i] = {is_descending ? ~key : key, i};
      ++i;
    }
    std::nth_element(line.begin(), line.begin() + count, line.end());
    std::sort(line.begin(), line.begin() + count);
    std::transform(line.begin(), line.begin() + count, indices.data<Index>() + (n * count),
                   [](const auto& pair) { return pair.second; });
  }
  return indices;
}

bool is_ascending(const Array& x) {
  auto& mark = const_cast<std::atomic<Mark>&>(x.node().mark);
  if (mark.load(std::memory_order_relaxed) == Mark::ascending) {
    return true;
  }
  const Array keys = keys_of(x);
  const bool has_nan = x.size() > 1 && is_floating(x.dtype()) &&
                       key_at(x, x.size() - 1) == std::numeric_limits<Index>::max();
  if (has_nan || !std::ranges::is_sorted(keys.elements<Index>())) {
    return false;
  }
  mark.store(Mark::ascending, std::memory_order_relaxed);
  return true;
}

Array search_sorted(const Array& sorted, const Array& values, bool is_right) {
  Array places = writable(keys_of(values));
  const auto search = [&](const auto& key) {
    for (Index& place : places.elements<Index>()) {
      const auto is_before = [&](Index i) { return is_right ? key(i) <= place : key(i) < place; };
      Index first = 0;
      for (Index count = sorted.size(); count > 1; count -= count / 2) {
        first += is_before(first + (count / 2) - 1) ? count / 2 : 0;
      }
      place = first + (sorted.size() > 0 && is_before(first) ? 1 : 0);
    }
  };
  // To make all the keys first pays only for many searches.
  constexpr Index kKeysForEachSearch = 32;
  if (places.size() * kKeysForEachSearch < sorted.size()) {
    search([&](Index i) { return key_at(sorted, i); });
  } else {
    const Array keys = keys_of(sorted);
    search([all = keys.data<Index>()](Index i) { return all[i]; });
  }
  return places;
}

}  // namespace xtape::kernels
