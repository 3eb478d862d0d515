#pragma once

#include <span>
#include <vector>
#include <xtape/tensor.hpp>

// Tensors of any floating dtype as real vectors.
namespace xtape::detail {

/// How many real numbers a tensor has: two for a complex element, and none if it is not floating.
Index flat_size(const Tensor& x);

/// Those numbers, as a float64 vector.
Tensor flattened(const Tensor& x);
/// Those of all tensors, one after another.
Tensor all_flattened(std::span<const Tensor> tensors);

/// The inverses, in the shapes and dtypes of the models.
Tensor unflattened(const Tensor& flat, const Tensor& model);
std::vector<Tensor> all_unflattened(const Tensor& flat, std::span<const Tensor> models);

std::vector<double> numbers_of(const Tensor& flat);

/// Seeded values of magnitude 0.5 to 1, with random signs.
Tensor random_weights(Index count, std::uint64_t seed);

}  // namespace xtape::detail
