#pragma once

#include "fusion.hpp"

namespace xtape::detail {

/// A fused group, ready to run. In each round every member does one tile. A member that meets the
/// work of an earlier one at a shift, as the steps of a stencil do, stays some tiles behind it.
class Tiles {
 public:
  /// The `internal` buffers are used nowhere else, and so need memory for only a few tiles.
  Tiles(std::span<const Pass> passes, std::span<const BufferId> internal, Index row_length);

  bool operator()(Frame& frame) const;

 private:
  /// An operand of a member, with its steps in bytes.
  struct Stream {
    BufferId buffer;
    std::uint32_t offset = 0;
    std::int32_t row_step = 0;  ///< In the scratch memory, the step to the next slot.
    /// There, tiles take turns in a number of slots that is a power of two: one more than this.
    std::uint16_t ring_mask = 0;
    std::uint8_t element_step = 0;
    bool is_in_scratch = false;
  };

  /// A loop, a sum, or a chain that does the work of several loops.
  struct Member {
    DType dtype;
    Index lag;  ///< In tiles.
    kernels::Loop loop = nullptr;
    unsigned repeated = 0;
    kernels::ChainLoop chain = nullptr;
    std::vector<kernels::Link> links{};  // NOLINT(readability-redundant-member-init)
    std::size_t first_stream;
    std::size_t stream_count = 0;

    [[nodiscard]] bool is_sum() const { return loop == nullptr && chain == nullptr; }
  };

  class Planner;

  void run(const Frame& frame, std::span<const kernels::Array> partial_sums, Index first,
           Index last) const;

  std::vector<Member> members_;
  std::vector<Stream> streams_;
  Index row_length_;
  Index tiles_in_row_;
  Index tile_count_;
  Index scratch_bytes_ = 0;
};

}  // namespace xtape::detail
