#include "flattening.hpp"

#include <algorithm>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/ops.hpp>

namespace xtape::detail {

Index flat_size(const Tensor& x) {
  return is_floating(x.dtype()) ? x.size() * (is_complex(x.dtype()) ? 2 : 1) : 0;
}

Tensor all_flattened(std::span<const Tensor> tensors) {
  std::vector<Tensor> parts{zeros({0})};
  std::ranges::transform(tensors, std::back_inserter(parts), flattened);
  return concat(parts);
}

Tensor flattened(const Tensor& x) {
  if (!is_floating(x.dtype())) {
    return zeros({0});
  }
  const Tensor line = reshape(x, {x.size()});
  return cast(
      is_complex(x.dtype()) ? reshape(pack({real(line), imag(line)}, 1), {flat_size(x)}) : line,
      DType::float64);
}

Tensor unflattened(const Tensor& flat, const Tensor& model) {
  if (!is_floating(model.dtype())) {
    return model;
  }
  const auto part = [&](Index first) { return strided_slice(flat, {first}, {flat.size()}, {2}); };
  return reshape(
      cast(is_complex(model.dtype()) ? make_complex(part(0), part(1)) : flat, model.dtype()),
      model.shape());
}

std::vector<double> numbers_of(const Tensor& flat) {
  const kernels::Array array = kernels::contiguous(value_of(flat));
  return {array.data<double>(), array.data<double>() + array.size()};
}

Tensor random_weights(Index count, std::uint64_t seed) {
  const Tensor draws = random_uniform({count}, static_cast<Index>(seed), -0.5, 0.5);
  return draws + where(draws < 0, -0.5, 0.5);
}

std::vector<Tensor> all_unflattened(const Tensor& flat, std::span<const Tensor> models) {
  std::vector<Tensor> parts;
  for (Index first = 0; const Tensor& model : models) {
    parts.push_back(unflattened(slice(flat, {first}, {flat_size(model)}), model));
    first += flat_size(model);
  }
  return parts;
}

}  // namespace xtape::detail
