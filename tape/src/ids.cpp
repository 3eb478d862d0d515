#include <xtape/detail/ids.hpp>
#include <xtape/kernels/fail.hpp>

namespace xtape::detail {
namespace {

constexpr Tag kLargestTape = kIdStep << 32U;

/// A thread that keeps to one zone shares no cache line with the others.
constinit thread_local std::size_t preferred_zone = 0;

}  // namespace

constinit std::array<Zone, kZoneCount> zones{};

Tag open_zone() {
  for (std::size_t tried = 0; tried < kZoneCount; ++tried) {
    const std::size_t index = (preferred_zone + tried) % kZoneCount;
    Zone& zone = zones[index];
    if (zone.taken.load(std::memory_order_relaxed) ||
        zone.taken.exchange(true, std::memory_order_acquire)) {
      continue;
    }
    if (const ThreadState* thread = zone.traced_by.load(std::memory_order_relaxed);
        thread == nullptr || thread == &thread_state) [[likely]] {
      preferred_zone = index;
      return (index * kZoneSpan) + zone.first_live.load(std::memory_order_relaxed) + kIdStep;
    }
    zone.taken.store(false, std::memory_order_release);
  }
  kernels::fail<TapeError>("Tape: no more than ", kZoneCount, " tapes can be open at once");
}

void close_zone(Tag next_id) noexcept {
  Zone& zone = zones[next_id / kZoneSpan];
  const Tag position = next_id % kZoneSpan;
  zone.first_live.store(position, std::memory_order_relaxed);
  // A zone that has no room for another tape stays taken for ever.
  if (position < kZoneSpan - kLargestTape) {
    zone.taken.store(false, std::memory_order_release);
  }
}

}  // namespace xtape::detail
