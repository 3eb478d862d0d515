#pragma once

#include <xtape/detail/primitive.hpp>

namespace xtape::detail {

/// Builds the record of one call. The inputs are saved before the op runs, since that is what keeps
/// a needed one from being overwritten, and the outputs after it.
class RecordBuilder {
 public:
  /// What must be reserved in the arena.
  static constexpr std::size_t bytes_for(std::size_t inputs) {
    return sizeof(Record) + ((inputs + 1) * sizeof(Tensor));
  }

  /// `slots` and `primitive` lie in the tape's arena. It has room to save one output.
  XTAPE_INLINE RecordBuilder(TapeStorage& storage, const Op& op, const Primitive* primitive,
                             std::span<const Slot> slots, bool saves)
      : storage_(storage),
        record_(*new (storage.arena.allocate_reserved<Record>()) Record{
            .op = {thread_state.composition != nullptr ? thread_state.composition : op.name,
                   op.policy},
            .primitive = primitive,
            .previous = nullptr,
            .inputs = slots,
            .saved = saves ? empty_places(storage, slots.size() + 1) : nullptr,
            .first_output = 0,
            .output_count = 1}) {}

  [[nodiscard]] Record& record() const { return record_; }

  /// Keeps an input, or an output in a place after those.
  XTAPE_INLINE void save(std::size_t place, Tensor x) {
    if (handle_of(x).is_array()) {
      storage_.count_saved(*handle_of(x).node);
    }
    std::construct_at(record_.saved + place, std::move(x));
  }

  void expect_outputs(std::size_t count) {
    if (record_.saved != nullptr) {
      storage_.arena.reserve(bytes_for(record_.inputs.size() + count));
      Tensor* places = empty_places(storage_, record_.inputs.size() + count);
      std::move(record_.saved, record_.saved + record_.inputs.size(), places);
      record_.saved = places;
    }
    record_.output_count = static_cast<Slot>(count);
  }

  /// Hands the record to the tape, whose last entries are its outputs.
  XTAPE_INLINE Record& finish() {
    record_.first_output = storage_.size() - record_.output_count;
    storage_.add_record(record_);
    return record_;
  }

 private:
  XTAPE_INLINE static Tensor* empty_places(TapeStorage& storage, std::size_t count) {
    auto* places = storage.arena.allocate_reserved<Tensor>(count);
    std::uninitialized_default_construct_n(places, count);
    return places;
  }

  TapeStorage& storage_;
  Record& record_;
};

}  // namespace xtape::detail
