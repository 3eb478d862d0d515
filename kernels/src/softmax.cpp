#include <algorithm>
#include <xtape/kernels/loops.hpp>
#include <xtape/kernels/softmax.hpp>

namespace xtape::kernels {
namespace {

template <class T>
void deviate_row(Index count, T* out, const T* weights, const T* values) {
  const RealLoops& loops = real_loops(dtype_of<T>);
  const auto folded = [&](Reduction reduction, const T* row) {
    T result = 0;
    loops.folds[static_cast<std::size_t>(reduction)](count, &result, row);
    return result;
  };
  const auto subtract = [&](const T* row, T number) {
    const std::array<const void*, 2> inputs{row, &number};
    loops.rules[rules::kRow<rules::kSub>].value(count, out, inputs.data(), 2);
  };
  const auto weigh = [&] {
    const std::array<const void*, 2> inputs{weights, out};
    loops.rules[rules::kRow<rules::kMulNoNan>].value(count, out, inputs.data(), 0);
  };
  const T top = folded(Reduction::max, weights);
  const T origin =
      top > kDominantWeight ? values[std::find(weights, weights + count, top) - weights] : 0;
  subtract(values, origin);
  weigh();
  const T mean = folded(Reduction::sum, out);
  subtract(values, origin);
  subtract(out, mean);
  weigh();
}

}  // namespace

bool has_rows_for_cache(const Array& weights, const Array& values) {
  constexpr Index kShortestRow = 8;
  return weights.is_contiguous() && values.is_contiguous() && is_real(weights.dtype()) &&
         values.dtype() == weights.dtype() && values.shape() == weights.shape() &&
         weights.rank() > 0 && weights.shape().back() >= kShortestRow &&
         weights.shape().back() <= kPieceSize;
}

Array weighted_deviations(const Array& weights, const Array& values) {
  Array out = Array::like(weights.node());
  const Index count = out.shape().back();
  parallel_for(out.size() / count, count, [&](Index first, Index last) {
    for (Index at = first * count; at < last * count; at += count) {
      const auto run = [&]<class T>() {
        deviate_row(count, out.data<T>() + at, weights.data<T>() + at, values.data<T>() + at);
      };
      out.dtype() == DType::float64 ? run.template operator()<double>()
                                    : run.template operator()<float>();
    }
  });
  return out;
}

}  // namespace xtape::kernels
