#include "side_tape.hpp"

#include "../sweep/forward.hpp"
#include "../sweep/reverse.hpp"
#include "team.hpp"

namespace xtape::detail {
namespace {

/// Lets a checkpoint on a kept tape use that tape's values when it runs again.
class Sweeping {
 public:
  explicit Sweeping(const TapeStorage& storage)
      : loan_{
            .scopes = thread_state.innermost_scope, .swept = &storage, .outer = thread_state.loan} {
  }

 private:
  Loan loan_;
  CleanSlate slate_{loan_};
  Scope pause_{Scope::Kind::pause};
};

}  // namespace

KeptTape::KeptTape(std::unique_ptr<TapeStorage> storage, std::vector<Tensor> captures,
                   std::vector<Tensor> results, std::vector<Slot> result_slots)
    : storage_(std::move(storage)),
      captures_(std::move(captures)),
      capture_slots_(captures_.size()),
      results_(std::move(results)),
      result_slots_(std::move(result_slots)) {
  std::ranges::transform(captures_, capture_slots_.begin(),
                         [&](const Tensor& x) { return storage_->imported(handle_of(x).id()); });
  storage_->captures = nullptr;
  if (!storage_->calls_again) {
    storage_->give_up_ids();  // Only so many tapes can hold ids at once.
  }
}

std::vector<Tensor> KeptTape::pull_back(std::span<const Tensor> cotangents) const {
  const Sweeping sweeping(*storage_);
  std::vector<Tensor> gradients = captures_;
  sweep_in_place({.storage = *storage_,
                  .plan = Plan(*storage_, result_slots_, capture_slots_, 1),
                  .targets = results_,
                  .target_slots = result_slots_,
                  .cotangents = cotangents,
                  .source_slots = capture_slots_,
                  .sources = gradients,
                  .numbers = {},
                  .require_connected = false,
                  .is_last = false});
  return gradients;
}

std::vector<Tangent> KeptTape::push_forward(std::span<const Tangent> tangents) const {
  const Sweeping sweeping(*storage_);
  return ForwardSweep(*storage_, capture_slots_, result_slots_, 1, false).run(tangents, 1);
}

KeptTape SideTape::keep(std::vector<Tensor> results, TapeStorage::DroppedRanges& dropped) {
  std::vector<Slot> slots;
  slots.reserve(results.size());
  for (Tensor& y : results) {
    slots.push_back(slot_of(&storage(), y));  // It may be a capture itself.
    handle_of(y).set_id(0);
  }
  for (auto [past, ids] : storage().take_id_ranges()) {
    // One thread's tapes mostly follow each other, and so make one range.
    if (const auto before = dropped.extract(ids.first - kIdStep)) {
      ids.first = before.mapped().first;
    }
    dropped[past] = std::move(ids);
  }
  return {scope_.take_storage(), captures.tensors(), std::move(results), std::move(slots)};
}

}  // namespace xtape::detail
