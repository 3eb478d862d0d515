#pragma once

#include <xtape/detail/apply.hpp>
#include <xtape/detail/batching.hpp>
#include <xtape/kernels/copy.hpp>

#include "../backends/kernel.hpp"

namespace xtape::detail {

/// Runs a kernel in SIMD lanes, over the first axis of the inputs that vary. It has no derivatives,
/// and so serves only while nothing records.
struct MappedKernel : Constant {
  static constexpr auto kBatching = Batching::one_by_one;
  std::shared_ptr<const loops::Kernel> kernel;
  std::vector<std::uint8_t> varies;
  Index count;

  [[nodiscard]] std::vector<Tensor> eval(std::span<Operand> x) const {
    kernels::PoolVector<kernels::Array> held;
    kernels::PoolVector<std::byte*> from;
    for (const Operand& input : x) {
      from.push_back(held.emplace_back(kernels::contiguous(peek(*input))).data());
    }
    std::vector<Tensor> results;
    kernels::PoolVector<std::byte*> to;
    for (const loops::Port& port : kernel->outputs) {
      const kernels::Array y(port.dtype, kernels::joined({count}, port.shape));
      to.push_back(y.data());
      results.emplace_back(y);
    }
    kernel->run_in_lanes(count, from.data(), varies.data(), to.data());
    return results;
  }

  [[nodiscard]] Lowering lower(DType /*given*/) const { return {.mapped = this}; }

  /// Few examples would leave lanes empty, so both levels of them become one.
  [[nodiscard]] std::optional<std::vector<Tensor>> batch(const Batch& b) const {
    if (count > 2 * static_cast<Index>(loops::kMostLanes)) {
      return std::nullopt;
    }
    MappedKernel flat{.kernel = kernel, .varies = varies, .count = b.count * count};
    for (std::size_t i = 0; i < varies.size(); ++i) {
      const Shape& shape = kernel->inputs[i].shape;
      flat.varies[i] |= b.varies[i];
      if (flat.varies[i] != 0) {
        const Tensor x = varies[i] != 0 ? b.inputs[i] : expand_dims(b.inputs[i], 1);
        b.inputs[i] = reshape(broadcast_to(x, kernels::joined({b.count, count}, shape)),
                              kernels::joined({flat.count}, shape));
      }
    }
    std::vector<Tensor> results = apply_to_list(b.op, std::move(flat), b.inputs);
    for (Tensor& y : results) {
      y = reshape(y, kernels::spliced(y.shape(), 0, 1, {b.count, count}));
    }
    return results;
  }
};

}  // namespace xtape::detail
