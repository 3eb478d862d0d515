#include <algorithm>
#include <bit>
#include <cmath>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/order.hpp>
#include <xtape/kernels/pool.hpp>

namespace xtape::kernels {
namespace {

/// Contiguous int64 keys that are in the order of the elements, so that one sort serves every
/// dtype.
Array keys_of(const Array& x) {
  if (!is_floating(x.dtype())) {
    return contiguous(cast(x, DType::int64));
  }
  const Array numbers = contiguous(cast(x, DType::float64));
  Array keys(DType::int64, x.shape());
  std::ranges::transform(numbers.elements<double>(), keys.data<Index>(), [](double v) {
    const auto size = std::bit_cast<Index>(std::abs(v));
    return std::isnan(v) ? std::numeric_limits<Index>::max() : v < 0 ? -size : size;
  });
  return keys;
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

Array search_sorted(const Array& sorted, const Array& values, bool is_right) {
  const Array table = keys_of(sorted);
  const std::span<const Index> keys = table.elements<Index>();
  Array places = writable(keys_of(values));
  for (Index& place : places.elements<Index>()) {
    place =
        (is_right ? std::ranges::upper_bound(keys, place) : std::ranges::lower_bound(keys, place)) -
        keys.begin();
  }
  return places;
}

}  // namespace xtape::kernels
