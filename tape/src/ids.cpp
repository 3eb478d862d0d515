#include <array>
#include <atomic>
#include <xtape/detail/ids.hpp>
#include <xtape/kernels/fail.hpp>

namespace xtape::detail {
namespace {

constexpr unsigned kLaneShift = 52;
constexpr std::size_t kLaneCount = std::size_t{1} << (64 - kLaneShift);
constexpr Tag kLaneSpan = Tag{1} << kLaneShift;
constexpr Tag kLargestTape = kIdStep << 32U;

struct alignas(64) Lane {
  std::atomic<Tag> first_live;  ///< Counted from the start of the lane.
  std::atomic<bool> taken;
};

constinit std::array<Lane, kLaneCount> lanes{};

/// A thread that keeps to one lane shares no cache line with the others.
constinit thread_local std::size_t preferred_lane = 0;

}  // namespace

Tag open_lane() {
  for (std::size_t tried = 0; tried < kLaneCount; ++tried) {
    const std::size_t index = (preferred_lane + tried) % kLaneCount;
    Lane& lane = lanes[index];
    if (!lane.taken.load(std::memory_order_relaxed) &&
        !lane.taken.exchange(true, std::memory_order_acquire)) {
      preferred_lane = index;
      return (index * kLaneSpan) + lane.first_live.load(std::memory_order_relaxed) + kIdStep;
    }
  }
  kernels::fail<TapeError>("Tape: no more than ", kLaneCount, " tapes can be open at once");
}

void close_lane(Tag next_id) noexcept {
  Lane& lane = lanes[next_id / kLaneSpan];
  const Tag position = next_id % kLaneSpan;
  lane.first_live.store(position, std::memory_order_relaxed);
  // A lane that has no room for another tape stays taken for ever.
  if (position < kLaneSpan - kLargestTape) {
    lane.taken.store(false, std::memory_order_release);
  }
}

bool is_live(Tag id) {
  return id % kLaneSpan > lanes[id / kLaneSpan].first_live.load(std::memory_order_relaxed);
}

}  // namespace xtape::detail
