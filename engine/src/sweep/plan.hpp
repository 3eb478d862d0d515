#pragma once

#include <algorithm>
#include <span>
#include <xtape/detail/session.hpp>

namespace xtape::detail {

/// Which slots of a tape one sweep must visit.
class Plan {
 public:
  /// Checks the targets and sources. The collectives from `first_slot` on are always replayed.
  Plan(const Session& session, std::span<const Tensor> targets, std::span<const Tensor> sources,
       Slot first_slot);

  /// The sweep runs down from `top` to `floor`, which is at least 1. It is empty if they cross.
  [[nodiscard]] Slot floor() const { return floor_; }
  [[nodiscard]] Slot top() const { return top_; }
  [[nodiscard]] std::size_t size() const { return top_ < floor_ ? 0 : top_ - floor_ + 1; }

  /// Whether a gradient in this slot, which is not above `top`, leads to a source.
  [[nodiscard]] bool wants(Slot slot) const {
    return slot >= floor_ && (wanted_.empty() || wanted_[slot - floor_] != 0);
  }
  /// Whether the slot is a source that an op made, whose gradient must outlast that op's closure.
  [[nodiscard]] bool keeps(Slot slot) const {
    return !kept_.empty() && std::ranges::binary_search(kept_, slot);
  }
  /// Whether other processes count on this record being replayed.
  [[nodiscard]] bool must_replay(const Record& record) const {
    return record.op->gradient == Gradient::collective && record.first_output >= first_slot_;
  }

  /// The slot of each source; 0 for one that is not floating.
  [[nodiscard]] std::span<const Slot> sources() const { return sources_; }

 private:
  void mark_wanted(const Session& session);

  Slot first_slot_;
  Slot floor_ = Entry::kLeaf;
  Slot top_ = 0;
  kernels::PoolVector<Slot> sources_;
  kernels::PoolVector<Slot> kept_;
  kernels::PoolVector<std::uint8_t> wanted_;  ///< Empty if all slots are.
};

}  // namespace xtape::detail
