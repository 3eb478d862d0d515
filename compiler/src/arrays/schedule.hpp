#pragma once

#include "fusion.hpp"

namespace xtape::detail {

/// Turns work on buffers into the steps of an executable. It fuses long loops, lets other work
/// overtake them where that is safe, and in the end gives each buffer its memory.
class Schedule {
 public:
  enum class Origin : std::uint8_t { computed, returned_by_task, argument, constant };

  struct Buffer {
    Index size;
    DType dtype;
    Origin origin;
    bool is_zero = false;
    bool is_read_by_group = false;
    bool is_written_by_group = false;
    /// The last instruction that needs it, as far as the caller has said.
    std::uint32_t last_use = 0;
    /// The first and last steps that use it, counted from 1.
    std::uint32_t first_step = 0;
    std::uint32_t last_step = 0;

    [[nodiscard]] bool may_change() const { return origin <= Origin::returned_by_task; }
    [[nodiscard]] bool is_small() const;
  };

  explicit Schedule(Executable& executable) : executable_(executable) {}

  /// It lasts at least for the present instruction.
  BufferId add_buffer(DType dtype, Index size, Origin origin = Origin::computed);
  [[nodiscard]] Buffer& buffer(BufferId id) { return buffers_[id]; }

  /// The number of the present instruction, counted from 1.
  std::uint32_t now = 0;

  void add_loop(kernels::Loop loop, const View& out, std::span<const View> inputs,
                bool depends_on_lanes);
  /// `source` broadcasts, and does not overlap `out`.
  void add_copy(const View& out, const View& source);
  void add_sum(BufferId out, const View& source);
  void add_task(Task task, std::span<const BufferId> read, std::span<const BufferId> written);

  /// Plans the memory, once the executable has its arguments, constants and results.
  void finish();

 private:
  void before_step(std::span<const BufferId> read, std::span<const BufferId> written);
  void use(BufferId id);
  void add_to_group(const Pass& pass, bool depends_on_lanes);
  void close_group();
  void add_call(const Pass& pass);
  void resolve(LoopCall& call) const;

  Executable& executable_;
  std::vector<Buffer> buffers_;
  std::vector<BufferId> births_;  ///< In the order of their first steps.
  std::vector<Step> steps_;       ///< Without those that allocate and release.
  FusedGroup group_;
};

}  // namespace xtape::detail
