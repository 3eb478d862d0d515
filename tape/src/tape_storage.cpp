#include <ranges>
#include <xtape/detail/captures.hpp>
#include <xtape/detail/ids.hpp>
#include <xtape/detail/primitive.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/detail/tape_storage.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/kernels/fail.hpp>

namespace xtape::detail {
namespace {

constexpr std::size_t kChunkBytes = TapeStorage::kChunkEntries * sizeof(Entry);

bool is_of_this_thread(Tag id) {
  for (const Scope* scope = thread_state.innermost_scope; scope != nullptr;
       scope = scope->outer()) {
    if (scope->storage() != nullptr && scope->storage()->holds(id)) {
      return true;
    }
  }
  return false;
}

[[noreturn]] void fail_foreign(const Tensor& x) {
  kernels::fail<TapeError>(
      "a tensor of shape ", x.shape(),
      " is tracked by another thread's open tape; share stop_gradient() of it");
}

/// A value that a checkpoint's function made and did not return has a derivative that nothing
/// knows. It gets a slot that refuses to be differentiated through.
Slot slot_of_stale(TapeStorage& storage, const Tensor& x) {
  const Tag id = handle_of(x).id();
  const auto found = storage.dropped_ids.upper_bound(id);
  if (found == storage.dropped_ids.end() || id < found->second.first || !is_floating(x.dtype())) {
    return 0;
  }
  if (found->second.revive) {
    const Tensor revived = found->second.revive(x);
    return handle_of(revived).id() != id ? slot_of(&storage, revived) : 0;
  }
  std::vector<Tensor> causes;
  for (const Slot slot : found->second.causes) {
    handle_of(causes.emplace_back()).set_id(slot != 0 ? storage.id_of(slot) : 0);
  }
  Tensor marked = detached(x);
  mark_unrecorded({&marked, 1}, causes,
                  "checkpoint: a value has left its function other than as a result, and so has no "
                  "gradient; return it, or make it a part of the loop's state");
  return slot_of(&storage, marked);
}

}  // namespace

TapeStorage::TapeStorage() {
  grow();
  try {
    base = open_lane();
  } catch (...) {
    kernels::free_block(chunks_[0], kChunkBytes);
    throw;
  }
  append_flat(0, 0, 0, 0, 0);
}

TapeStorage::~TapeStorage() {
  close_lane(id_of(size()));
  for (Record* record = last_record_; live_records_ > 0; record = record->previous) {
    if (record->primitive != nullptr) {
      free_record(*record);
    }
  }
  // The pool hands out last what it got first, so the next tape fills them in the same order.
  for (Entry* chunk : std::views::reverse(chunks_)) {
    kernels::free_block(chunk, kChunkBytes);
  }
}

[[gnu::noinline]] void TapeStorage::grow() {
  if (size() >= Entry::kElement - kChunkEntries) {
    kernels::fail<TapeError>("the tape is full: it holds at most 2^29 values; use checkpoints");
  }
  if (chunks_.size() == chunks_.capacity()) {
    chunks_.reserve(std::max<std::size_t>(8, 2 * chunks_.size()));
  }
  kernels::require_memory(bytes());
  cursor = static_cast<Entry*>(kernels::allocate_block(kChunkBytes));
  limit = cursor + kChunkEntries;
  chunks_.push_back(cursor);
}

const Index* TapeStorage::store_extents(const Shape& shape) {
  auto* extents = arena.allocate<Index>(shape.size());
  std::ranges::copy(shape, extents);
  return extents;
}

[[gnu::noinline, gnu::flatten]] void TapeStorage::destroy_contents(Record& record) noexcept {
  std::destroy_at(std::exchange(record.primitive, nullptr));
  if (record.saved != nullptr) {
    std::destroy_n(record.saved, record.inputs.size() + record.output_count);
  }
}

const ScalarCall* TapeStorage::scalar_call(Slot slot) const {
  for (const std::size_t near : {last_scalar_call_, last_scalar_call_ - 1, last_scalar_call_ + 1}) {
    if (near < scalar_calls.size() && scalar_calls[near].slot == slot) {
      return &scalar_calls[last_scalar_call_ = near];
    }
  }
  const auto found = std::ranges::lower_bound(scalar_calls, slot, {}, &ScalarCall::slot);
  last_scalar_call_ = static_cast<std::size_t>(found - scalar_calls.begin());
  return found != scalar_calls.end() && found->slot == slot ? &*found : nullptr;
}

Slot TapeStorage::aliased_by(Slot slot) const {
  if (!std::ranges::binary_search(aliases, slot)) {
    return 0;
  }
  return entry(slot).is_flat() ? entry(slot).first() : entry(slot).record()->inputs[0];
}

Slot TapeStorage::import(const Tensor& x) {
  Slot& slot = imports_[handle_of(x).id()];
  if (slot == 0) {
    slot = TapeEnd::slot_of(append_leaf(x));
    tell_tracers_of_alias(handle_of(x).id(), id_of(slot));
  }
  return slot;
}

Slot TapeStorage::imported(Tag id) const {
  const auto found = imports_.find(id);
  return found == imports_.end() ? 0 : found->second;
}

[[gnu::noinline]] void TapeStorage::note_special(const Record& record) {
  first_fallible_ = std::min(first_fallible_, record.first_output);
  if (record.op.policy == SweepPolicy::collective) {
    collectives_.push_back(record.first_output);
  }
}

[[gnu::noinline]] Slot slot_of_foreign(TapeStorage* storage, const Tensor& x) {
  const Tag id = handle_of(x).id();
  note_use(id);
  if (!is_live(id)) {
    return storage != nullptr && storage == thread_state.recording ? slot_of_stale(*storage, x) : 0;
  }
  if (storage == nullptr && thread_state.paused) {
    return 0;
  }
  if (!is_of_this_thread(id)) {
    fail_foreign(x);
  }
  if (thread_state.captures != nullptr) {
    thread_state.captures->note(x);
  }
  if (storage == nullptr) {
    return 0;
  }
  return storage->imports_captures ? storage->import(x) : storage->imported(id);
}

}  // namespace xtape::detail
