#pragma once

#include "executable.hpp"

namespace xtape::detail {

/// How a loop goes through one of its operands: in rows, each of which is adjacent elements or one
/// repeated element.
struct Access {
  /// Stands for the stride with which the rows follow without a gap, however long they are.
  static constexpr Index kFlat = std::numeric_limits<Index>::min();

  BufferId buffer = 0;
  std::uint8_t item_bytes = 0;
  bool is_repeated = false;
  bool is_zero = false;  ///< Whether it is known to be.
  Index offset = 0;
  Index row_stride = kFlat;

  friend bool operator==(const Access&, const Access&) = default;
};

/// A loop or a sum, over the elements of its operands in row-major order.
struct Pass {
  kernels::Loop loop = nullptr;  ///< Null for a sum.
  DType dtype = DType::float64;  ///< Of the result.
  Index size = 0;
  Index row_length = 0;  ///< The size, if there is one row.
  std::size_t input_count = 0;
  std::array<Access, kernels::kMaxLoopInputs + 1> operands{};  ///< The result, and then the inputs.

  [[nodiscard]] std::span<const Access> inputs() const { return {&operands[1], input_count}; }
  [[nodiscard]] std::span<const Access> all() const { return {operands.data(), input_count + 1}; }
  [[nodiscard]] unsigned repeated() const;
};

/// Calls `visit` with each two accesses of the passes to one buffer, unless both only read.
template <class Visit>
void each_meeting(const Pass& earlier, const Pass& later, const Visit& visit) {
  for (std::size_t i = 0; i <= earlier.input_count; ++i) {
    for (const Access& access : later.all().first(i == 0 ? later.input_count + 1 : 1)) {
      if (earlier.operands[i].buffer == access.buffer) {
        visit(earlier.operands[i], access);
      }
    }
  }
}

/// The pass over views that broadcast to the first, if they all fall into rows of a useful length.
std::optional<Pass> pass_over(const View& out, std::span<const View> inputs);

/// Passes of one size that run tile by tile, so that what one gives the next stays in the first
/// cache.
class FusedGroup {
 public:
  static constexpr std::size_t kMostPasses = 32;

  [[nodiscard]] std::span<const Pass> passes() const { return passes_; }
  /// Whether the pass can follow the others, tile by tile.
  [[nodiscard]] bool accepts(const Pass& pass, bool depends_on_lanes) const;
  void add(const Pass& pass, bool depends_on_lanes);

  /// Keeps a buffer that nothing outside the group uses a tile at a time. Call it before `finish`.
  void make_internal(BufferId buffer) { internal_.push_back(buffer); }
  /// Plans the tiles.
  Task finish() &&;

 private:
  std::vector<Pass> passes_;
  std::vector<BufferId> internal_;
  Index row_length_ = 0;
  bool is_fixed_ = false;  ///< Whether the length of the rows matters to some pass.
};

}  // namespace xtape::detail
