#pragma once

#include <array>
#include <initializer_list>
#include <span>
#include <xtape/kernels/array.hpp>
#include <xtape/kernels/parallel.hpp>

namespace xtape::kernels {

inline constexpr std::size_t kMaxLoopInputs = 5;

/// Computes `count` adjacent outputs from as many adjacent elements of each input. If bit i of
/// `repeated` is set, input i is one element that stands for all. `out` may equal an input.
using Loop = void (*)(Index count, void* out, const void* const* inputs, unsigned repeated);

/// An input of a loop: a borrowed array, or a single element if it has no node.
struct Source {
  const void* data = nullptr;
  const Node* node = nullptr;

  Source() = default;
  explicit Source(const void* element) : data(element) {}
  Source(const Node& array) : data(array.data), node(&array) {}
  Source(const Array& array) : Source(array.node()) {}

  [[nodiscard]] bool is_repeated() const {
    return node == nullptr || node->layout == Layout::uniform || node->size == 1;
  }
  /// Whether a loop can read it as it lies, for a contiguous output of `size` elements.
  [[nodiscard]] bool is_flat(Index size) const {
    return is_repeated() || (node->layout == Layout::contiguous && node->size == size);
  }
};

void map_by_runs(Loop loop, const Node& out, std::span<const Source> inputs);

/// Runs `loop` over `out` and the inputs, which broadcast to it. Any of them may be strided.
XTAPE_INLINE void map_into(Loop loop, const Node& out, std::span<const Source> inputs) {
  std::array<const void*, kMaxLoopInputs> data;
  unsigned repeated = 0;
  bool flat = out.layout == Layout::contiguous && out.size > 0 && out.size < kParallelSize;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    data[i] = inputs[i].data;
    if (inputs[i].is_repeated()) {
      repeated |= 1U << i;
    } else {
      flat = flat && inputs[i].is_flat(out.size);
    }
  }
  if (flat) [[likely]] {
    loop(out.size, out.data, data.data(), repeated);
  } else {
    map_by_runs(loop, out, inputs);
  }
}

inline void map_into(Loop loop, const Array& out, std::initializer_list<Source> inputs) {
  map_into(loop, out.node(), inputs);
}

inline Array map(Loop loop, DType dtype, const Shape& shape, std::initializer_list<Source> inputs) {
  Array out(dtype, shape);
  map_into(loop, out, inputs);
  return out;
}

}  // namespace xtape::kernels
