#pragma once

#include <algorithm>
#include <span>
#include <xtape/detail/tape_storage.hpp>

namespace xtape::detail {

/// Which slots of a tape one sweep must visit.
class Plan {
 public:
  /// A slot of 0 is left out. The collectives from `first_slot` on are always replayed.
  Plan(const TapeStorage& storage, std::span<const Slot> targets, std::span<const Slot> sources,
       Slot first_slot);

  /// The sweep covers the slots from `floor`, which is at least 1, to `top`. They may cross.
  [[nodiscard]] Slot floor() const { return floor_; }
  [[nodiscard]] Slot top() const { return top_; }
  [[nodiscard]] std::size_t size() const { return top_ < floor_ ? 0 : top_ - floor_ + 1; }

  /// Whether this slot, which is not above `top`, may depend on a source.
  [[nodiscard]] bool wants(Slot slot) const {
    return slot >= floor_ && (wanted_.empty() || wanted_[slot - floor_] != 0);
  }
  /// Whether the slot is a source that an op made, whose gradient must outlast that op's `vjp`.
  [[nodiscard]] bool keeps(Slot slot) const {
    return !kept_.empty() && std::ranges::binary_search(kept_, slot);
  }
  /// Whether it is known that no slot is a source twice.
  [[nodiscard]] bool has_distinct_sources() const { return takes_all_leaves_; }
  /// Whether other processes count on this record being replayed.
  [[nodiscard]] bool must_replay(const Record& record) const {
    return record.op.policy == SweepPolicy::collective && record.first_output >= first_slot_;
  }
  /// Throws TapeError unless a sweep may run the rules of this record.
  void require_replayable(const Record& record) const;

 private:
  void mark_wanted(const TapeStorage& storage, std::span<const Slot> sources);

  Slot first_slot_;
  Slot floor_ = Entry::kLeaf;
  Slot top_ = 0;
  bool takes_all_leaves_ = false;
  kernels::PoolVector<Slot> kept_;
  kernels::PoolVector<std::uint8_t> wanted_;  ///< Empty if all slots are.
};

}  // namespace xtape::detail
