#pragma once

#include <array>
#include <atomic>
#include <xtape/detail/thread_state.hpp>

// Ids are never reused. The id space is cut into lanes; an open tape has one to itself, and takes
// up its ids where the lane's last tape left off. So one comparison tells whether an id, from any
// thread, belongs to a tape that is still open.
namespace xtape::detail {

inline constexpr unsigned kLaneShift = 52;
inline constexpr std::size_t kLaneCount = std::size_t{1} << (64 - kLaneShift);
inline constexpr Tag kLaneSpan = Tag{1} << kLaneShift;

struct alignas(64) Lane {
  std::atomic<Tag> first_live;  ///< Counted from the start of the lane.
  std::atomic<bool> taken;
  /// The thread whose trace holds ids of this lane, from `first_traced` on; or null. No other
  /// thread opens the lane meanwhile.
  std::atomic<const ThreadState*> traced_by;
  std::atomic<Tag> first_traced;
  std::atomic<unsigned> uses_by_others;  ///< Of those ids. The trace cannot see what came of them.
};

extern constinit std::array<Lane, kLaneCount> lanes;

/// Claims a free lane, and returns an unused id in it, which is not 0.
Tag open_lane();

/// Frees the lane of `next_id`, and makes all of its earlier ids stale.
void close_lane(Tag next_id) noexcept;

/// Whether `id` belongs to an open tape of any thread.
inline bool is_live(Tag id) {
  return id % kLaneSpan > lanes[id / kLaneSpan].first_live.load(std::memory_order_relaxed);
}

/// Counts a use of a value, if another thread is tracing it.
inline void note_use(Tag id) {
  Lane& lane = lanes[id / kLaneSpan];
  if (const ThreadState* thread = lane.traced_by.load(std::memory_order_acquire);
      thread != nullptr && thread != &thread_state && id >= lane.first_traced) [[unlikely]] {
    ++lane.uses_by_others;
  }
}

}  // namespace xtape::detail
