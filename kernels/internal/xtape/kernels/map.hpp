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

void map_by_runs(Loop loop, const Node& out, const void* const* data,
                 std::span<const Node* const> nodes);

/// A run of a loop over `out` and inputs that broadcast to it. Any of them may be strided.
class LoopCall {
 public:
  /// It stands apart, so that the rest can stay in registers.
  struct Room {
    std::array<const void*, kMaxLoopInputs> data;
    std::array<const Node*, kMaxLoopInputs> nodes;
  };

  XTAPE_INLINE LoopCall(const Node& out, Room& room)
      : out_(out),
        room_(room),
        is_one_run_(out.layout == Layout::contiguous &&
                    static_cast<std::size_t>(out.size - 1) < kParallelSize - 1) {}

  XTAPE_INLINE void add(Source input) {
    if (input.node == nullptr || input.node->layout != Layout::contiguous ||
        input.node->size != out_.size) {
      repeated_ |= 1U << count_;
      is_one_run_ = is_one_run_ && input.is_repeated();
    }
    room_.data[count_] = input.data;
    room_.nodes[count_++] = input.node;
  }

  XTAPE_INLINE void add_output() {
    room_.data[count_] = out_.data;
    room_.nodes[count_++] = &out_;
  }

  XTAPE_INLINE void run(Loop loop) const {
    if (is_one_run_) [[likely]] {
      loop(out_.size, out_.data, room_.data.data(), repeated_);
    } else {
      map_by_runs(loop, out_, room_.data.data(), {room_.nodes.data(), count_});
    }
  }

 private:
  const Node& out_;
  Room& room_;
  bool is_one_run_;
  unsigned repeated_ = 0;
  std::size_t count_ = 0;
};

XTAPE_INLINE void map_into(Loop loop, const Node& out, std::span<const Source> inputs) {
  LoopCall::Room room;
  LoopCall call(out, room);
  for (const Source& input : inputs) {
    call.add(input);
  }
  call.run(loop);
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
