#include "plan.hpp"

#include <xtape/kernels/fail.hpp>

namespace xtape::detail {

using kernels::fail;

Plan::Plan(const Session& session, std::span<const Tensor> targets, std::span<const Tensor> sources,
           Slot first_slot)
    : first_slot_(first_slot), sources_(sources.size()) {
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Slot slot = slot_of(&session, sources[i]);
    if (slot != 0) {
      sources_[i] = slot;
      floor_ = std::min(floor_, slot);
      top_ = std::max(top_, slot);
    } else if (is_floating(sources[i].dtype())) {
      fail<TapeError>("source ", i, ", of shape ", sources[i].shape(),
                      ", is not tracked; watch it before the ops that use it");
    }
  }
  for (const Tensor& target : targets) {
    top_ = std::max(top_, slot_of(&session, target));
  }
  for (const Slot slot : session.collectives()) {
    if (const Record& record = *session.entry(slot).record(); must_replay(record)) {
      floor_ = std::min(floor_, slot);
      top_ = std::max(top_, slot + record.output_count - 1);
    }
  }
  // Without closures, finding out what to skip would cost more than it saves.
  if (session.has_records()) {
    mark_wanted(session);
  }
}

void Plan::mark_wanted(const Session& session) {
  wanted_.resize(size());
  Slot leaves = 0;
  for (const Slot slot : sources_) {
    if (slot != 0 && std::exchange(wanted_[slot - floor_], 1) == 0) {
      if (session.entry(slot).is_leaf()) {
        ++leaves;
      } else {
        kept_.push_back(slot);
      }
    }
  }
  std::ranges::sort(kept_);
  if (leaves == session.leaves()) {
    wanted_.clear();
    return;
  }
  const auto is_wanted = [this](Slot slot) { return wants(slot); };
  for (Slot slot = floor_; slot <= top_; ++slot) {
    const Entry& entry = session.entry(slot);
    const Record* record = entry.record();
    if (!entry.is_described() &&
        (wants(entry.first()) || (entry.is_flat() && wants(entry.second())))) {
      wanted_[slot - floor_] = 1;
    } else if (record != nullptr &&
               (must_replay(*record) || std::ranges::any_of(record->inputs, is_wanted))) {
      std::fill_n(&wanted_[slot - floor_], std::min(record->output_count, top_ - slot + 1), 1);
    }
  }
}

}  // namespace xtape::detail
