#include <cmath>
#include <limits>
#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/logic.hpp>
#include <xtape/ops/quantize.hpp>
#include <xtape/ops/reductions.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

XTAPE_OP(kQuantize, "quantize_and_dequantize");
XTAPE_OP(kQuantizeV2, "quantize_and_dequantize_v2");
XTAPE_OP(kQuantizeV3, "quantize_and_dequantize_v3");

/// Works in `T` throughout, so that values near a half step round as TensorFlow's do.
template <class T>
Tensor round_to_levels(Tensor x, const QuantizeOptions& options) {
  const Index levels = Index{1} << (options.num_bits - (options.signed_input ? 1 : 0));
  const auto lowest =
      static_cast<T>(options.signed_input ? (options.narrow_range ? 1 : 0) - levels : 0);
  const auto highest = static_cast<T>(levels - 1);
  T low = options.range_given ? static_cast<T>(options.input_min) : min(x).item<T>();
  T high = options.range_given ? static_cast<T>(options.input_max) : max(x).item<T>();

  // The side that leaves less room sets the step, and the other side's limit moves to match.
  const T low_scale = lowest * low > 0 ? lowest / low : std::numeric_limits<T>::max();
  const T high_scale = highest * high > 0 ? highest / high : std::numeric_limits<T>::max();
  const T step = low_scale < high_scale ? low / lowest : high / highest;
  if (low_scale < high_scale) {
    high = highest * step;
  } else {
    low = lowest * step;
  }
  if (options.range_given) {
    x = clip(x, low, high);
  }
  x *= std::min(low_scale, high_scale);
  return (options.round_mode == Rounding::half_up ? floor(x + 0.5) : round(x)) * step;
}

Tensor quantize(Call& call, const Tensor& x, const QuantizeOptions& options) {
  if (!is_real(x.dtype())) {
    fail<TypeError>("x must be float32 or float64, but is ", x.dtype());
  }
  const Index most_bits = options.signed_input ? 61 : 62;
  if (options.num_bits < 1 || options.num_bits > most_bits) {
    fail<ShapeError>("num_bits is ", Index{options.num_bits}, ", but must be from 1 to ",
                     most_bits);
  }
  if (options.range_given && !(options.input_min <= options.input_max)) {
    fail<ShapeError>("input_min ", options.input_min, " must not exceed input_max ",
                     options.input_max);
  }
  return call.record(x.dtype() == DType::float32 ? round_to_levels<float>(detached(x), options)
                                                 : round_to_levels<double>(detached(x), options),
                     [](Tensor g, Sink& sink) { sink.add(0, std::move(g)); });
}

QuantizeOptions with_range(QuantizeOptions options, const Tensor& input_min,
                           const Tensor& input_max) {
  detail::require_rank(input_min, 0, "input_min");
  detail::require_rank(input_max, 0, "input_max");
  options.input_min = detached(input_min).item();
  options.input_max = detached(input_max).item();
  return options;
}

}  // namespace

Tensor quantize_and_dequantize(const Tensor& x, const QuantizeOptions& options) {
  Call call(kQuantize, x);
  return quantize(call, x, options);
}

Tensor quantize_and_dequantize_v2(const Tensor& x, const Tensor& input_min, const Tensor& input_max,
                                  const QuantizeOptions& options) {
  Call call(kQuantizeV2, x, input_min, input_max);
  return quantize(call, x, with_range(options, input_min, input_max));
}

Tensor quantize_and_dequantize_v3(const Tensor& x, const Tensor& input_min, const Tensor& input_max,
                                  const Tensor& num_bits, const QuantizeOptions& options) {
  Call call(kQuantizeV3, x, input_min, input_max, num_bits);
  detail::require_rank(num_bits, 0, "num_bits");
  QuantizeOptions given = with_range(options, input_min, input_max);
  given.num_bits = *detail::integer_value(num_bits, "num_bits").data<Index>();
  return quantize(call, x, given);
}

}  // namespace xtape
