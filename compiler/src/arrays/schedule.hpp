#pragma once

#include "executable.hpp"

namespace xtape::detail {

/// Turns work on buffers into the steps of an executable, and in the end gives each buffer its
/// memory.
class Schedule {
 public:
  enum class Origin : std::uint8_t { computed, returned_by_task, argument, constant };

  struct Buffer {
    Index size;
    DType dtype;
    Origin origin;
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

  void add_loop(kernels::Loop loop, const View& out, std::span<const View> inputs);
  /// `source` broadcasts, and does not overlap `out`.
  void add_copy(const View& out, const View& source);
  /// The arrays are contiguous.
  void add_kernel(const loops::Routine& kernel, std::span<const View> arrays);
  void add_task(Task task, std::span<const BufferId> read, std::span<const BufferId> written);

  /// Plans the memory, once the executable has its arguments, constants and results.
  void finish();

 private:
  void use(BufferId id);
  void add_step(Step step, std::span<const BufferId> read, std::span<const BufferId> written);
  /// Returns false unless one call of the loop can do it all.
  bool add_call(kernels::Loop loop, const View& out, std::span<const View> inputs);
  void resolve(const Step& step) const;

  Executable& executable_;
  std::vector<Buffer> buffers_;
  std::vector<BufferId> births_;  ///< In the order of their first steps.
  std::vector<Step> steps_;       ///< Without those that allocate and release.
};

}  // namespace xtape::detail
