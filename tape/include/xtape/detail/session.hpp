#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <xtape/detail/arena.hpp>
#include <xtape/detail/ids.hpp>
#include <xtape/detail/record.hpp>
#include <xtape/detail/thread_state.hpp>

namespace xtape::detail {

/// The tape itself, from the opening of an outermost `Tape` until the last one on it is done.
class Session : public TapeEnd {
 public:
  static constexpr Slot kChunkEntries = 1024;

  Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  static void* operator new(std::size_t bytes) { return kernels::allocate_block(bytes); }
  static void operator delete(void* block) { kernels::free_block(block, sizeof(Session)); }

  /// The number of slots, with slot 0.
  [[nodiscard]] Slot size() const { return static_cast<Slot>(count); }
  [[nodiscard]] Tag id_of(Slot slot) const { return base + (Tag{slot} * kIdStep); }
  /// Entries never move. Those of one chunk are adjacent.
  [[nodiscard]] Entry& entry(Slot slot) const {
    return chunks_[slot / kChunkEntries][slot % kChunkEntries];
  }

  /// Makes sure that there is room for one entry.
  void reserve_entry() {
    if (!has_room()) [[unlikely]] {
      grow();
    }
  }

  /// After this, an op with one output can be recorded without fail.
  void reserve_record() {
    constexpr std::size_t kLargestRecord = 1024;
    reserve_entry();
    arena.reserve(kLargestRecord);
  }

  /// Copies the slots of an op's inputs into the arena.
  template <std::size_t N>
  std::span<const Slot> store(const std::array<Slot, N>& slots) {
    return *new (arena.allocate<std::array<Slot, N>>()) std::array<Slot, N>(slots);
  }

  /// Appends an entry for the output of an op, and returns its id.
  Tag append_output(const Tensor& x) { return append_described(x, Entry::kOutput); }

  /// Tracks `x`, unless this session does already. One of a paused session keeps its id.
  void watch(const Tensor& x) {
    Handle& handle = handle_of(const_cast<Tensor&>(x));  // The handle is mutable.
    if (handle.id() != 0 && is_live(handle.id())) {
      watch_tracked(x);
    } else {
      handle.set_id(append_leaf(x));
    }
  }

  /// The slot that stands here for a tensor of a paused session, or 0.
  [[nodiscard]] Slot imported(Tag id) const;

  /// Completes the outputs from `first_output` on, which were the last to be appended.
  void add_record(const Op& op, Closure* closure, std::span<const Slot> inputs, Slot first_output,
                  bool pointwise) {
    const Slot outputs = size() - first_output;
    last_record_ = new (arena.allocate<Record>())
        Record{&op, closure, last_record_, inputs, first_output, outputs, pointwise};
    entry(first_output).description.record = last_record_;
    ++closures_;
    extra_outputs_ += outputs - 1;
    if (op.gradient != Gradient::plain) [[unlikely]] {
      note_special(op, first_output);
    }
  }

  /// After `reserve_record`, records a plain op whose one output is the array `y`, with a closure
  /// that has loops. Returns the output's id.
  template <std::size_t N>
  [[gnu::always_inline]] Tag append_pointwise(const Op& op, PointwiseClosure* closure,
                                              const std::array<Slot, N>& slots,
                                              const kernels::Node& y) {
    const auto* inputs = new (arena.allocate_reserved<std::array<Slot, N>>()) std::array(slots);
    last_record_ = new (arena.allocate_reserved<Record>())
        Record{&op, closure, last_record_, *inputs, size(), 1, true};
    ++closures_;
    return describe(y.dtype, y.shape, y.size, Entry::kOutput, last_record_);
  }

  /// Destroys a record's closure, and so frees what it saved.
  void free_closure(Record& record) noexcept {
    std::destroy_at(std::exchange(record.closure, nullptr));
    --closures_;
  }

  /// Counts the storage of a saved array, unless it is counted already.
  void count_saved(kernels::Node& array) {
    kernels::Node& storage = array.owner != nullptr ? *array.owner : array;
    if (storage.counted_by.load(std::memory_order_relaxed) != id_of(1)) {
      storage.counted_by.store(id_of(1), std::memory_order_relaxed);
      saved_bytes_ += static_cast<std::size_t>(storage.size * kernels::item_size(storage.dtype));
    }
  }

  /// Notes that an inner session, such as a checkpoint's, held `inner` bytes beside these.
  void count_inner_peak(std::size_t inner) { peak_ = std::max(peak_, bytes() + inner); }

  [[nodiscard]] bool has_records() const { return last_record_ != nullptr; }
  [[nodiscard]] Slot leaves() const { return leaves_; }
  /// The first slot whose closure may throw, or a slot past all others.
  [[nodiscard]] Slot first_fallible() const { return first_fallible_; }
  [[nodiscard]] std::span<const Slot> collectives() const { return collectives_; }
  [[nodiscard]] std::size_t op_count() const { return size() - 1 - leaves_ - extra_outputs_; }
  [[nodiscard]] std::size_t saved_bytes() const { return saved_bytes_; }
  [[nodiscard]] std::size_t bytes() const {
    return (size() * sizeof(Entry)) + arena.used_bytes() + saved_bytes_;
  }
  [[nodiscard]] std::size_t peak_bytes() const { return std::max(peak_, bytes()); }

  Arena arena;
  /// How many `Tape`s, not yet spent, share this session.
  int open_tapes = 0;

 private:
  Tag append_described(const Tensor& x, Slot kind) {
    reserve_entry();
    return describe(x.dtype(), x.shape(), x.size(), kind, nullptr);
  }

  /// Appends a described entry, for which there is room.
  [[gnu::always_inline]] Tag describe(DType dtype, const Shape& shape, Index size, Slot kind,
                                      Record* record) {
    if (shape.rank() > 1) {
      cursor->description = {.record = record, .extents = store_extents(shape)};
    } else {
      cursor->description = {.record = record, .extent = size};
    }
    cursor->set_head(Entry::describe(shape.rank(), dtype), kind);
    return advance();
  }

  Tag append_leaf(const Tensor& x) {
    reserve_entry();
    const Tag id =
        handle_of(x).is_array() ? append_described(x, Entry::kLeaf) : append_flat(0, 0, 0, 0, 0);
    ++leaves_;
    return id;
  }

  const Index* store_extents(const Shape& shape);
  void watch_tracked(const Tensor& x);
  void grow();
  void note_special(const Op& op, Slot slot);

  kernels::PoolVector<Entry*> chunks_;
  kernels::PoolVector<Slot> collectives_;
  std::unordered_map<Tag, Slot> imports_;
  Record* last_record_ = nullptr;
  std::size_t closures_ = 0;
  std::size_t saved_bytes_ = 0;
  std::size_t peak_ = 0;
  Slot leaves_ = 0;
  Slot extra_outputs_ = 0;
  Slot first_fallible_ = Entry::kLeaf;
};

/// The slot of a tensor whose id `session` does not hold. Throws if another thread's tape does.
Slot slot_of_stranger(const Session* session, const Tensor& x);

/// The slot of `x` in `session`, which may be null, or 0 if it is a constant there.
inline Slot slot_of(const Session* session, const Tensor& x) {
  const Tag id = handle_of(x).id();
  if (id == 0) {
    return 0;
  }
  return session != nullptr && session->holds(id) ? session->slot_of(id)
                                                  : slot_of_stranger(session, x);
}

}  // namespace xtape::detail
