#include "traced_ids.hpp"

#include <algorithm>

namespace xtape::detail {

TracedIds::~TracedIds() {
  for (const Watch& each : watches_) {
    if (each.is_outermost) {
      each.zone->traced_by = nullptr;
    }
  }
}

TracedIds::Page* TracedIds::look_up(Tag id, bool creates) {
  const Tag number = id / kIdStep / kPageSize;
  auto found = pages_.find(number);
  if (found == pages_.end()) {
    if (!creates) {
      return nullptr;
    }
    watch(id);
    found = pages_.try_emplace(number).first;
  }
  recent_[number % recent_.size()] = {number, &found->second};
  return &found->second;
}

void TracedIds::take_spares() {
  constexpr Tag kBlock = 4096;
  const Tag first = open_zone();
  watch(first);  // Before another thread can open the zone.
  close_zone(first + (kBlock * kIdStep));
  next_spare_ = first;
  spares_end_ = first + (kBlock * kIdStep);
}

void TracedIds::watch(Tag id) {
  Zone& zone = zones[id / kZoneSpan];
  if (std::ranges::count(watches_, &zone, &Watch::zone) > 0) {
    return;
  }
  const bool is_outermost = zone.traced_by == nullptr;
  watches_.push_back({&zone, zone.uses_by_others, is_outermost});
  if (is_outermost) {
    zone.first_traced = id;
    zone.traced_by = &thread_state;
  }
}

bool TracedIds::were_used_by_another_thread() const {
  return std::ranges::any_of(
      watches_, [](const Watch& each) { return each.zone->uses_by_others != each.uses_before; });
}

}  // namespace xtape::detail
