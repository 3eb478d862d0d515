#include <xtape/detail/ids.hpp>
#include <xtape/kernels/fail.hpp>

namespace xtape::detail {
namespace {

constexpr Tag kLargestTape = kIdStep << 32U;

/// A thread that keeps to one lane shares no cache line with the others.
constinit thread_local std::size_t preferred_lane = 0;

}  // namespace

constinit std::array<Lane, kLaneCount> lanes{};

Tag open_lane() {
  for (std::size_t tried = 0; tried < kLaneCount; ++tried) {
    const std::size_t index = (preferred_lane + tried) % kLaneCount;
    Lane& lane = lanes[index];
    if (lane.taken.load(std::memory_order_relaxed) ||
        lane.taken.exchange(true, std::memory_order_acquire)) {
      continue;
    }
    if (const ThreadState* thread = lane.traced_by.load(std::memory_order_relaxed);
        thread == nullptr || thread == &thread_state) [[likely]] {
      preferred_lane = index;
      return (index * kLaneSpan) + lane.first_live.load(std::memory_order_relaxed) + kIdStep;
    }
    lane.taken.store(false, std::memory_order_release);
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

}  // namespace xtape::detail
