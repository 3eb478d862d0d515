#pragma once

#include <unordered_map>
#include <xtape/detail/entry.hpp>

namespace xtape::detail {

/// The slots that a tape has given to values of other tapes. Those of one other tape, the first
/// whose scalar is imported, lie in pages of an index that inline code reads too.
class Imports {
 public:
  explicit Imports(ImportIndex& index) : index_(index) {}
  Imports(const Imports&) = delete;
  Imports& operator=(const Imports&) = delete;
  ~Imports() { clear(); }

  /// Zero if there is none.
  [[nodiscard]] Slot find(Tag id) const {
    if (index_.covers(id) && index_.offset_of(id) != kTapeSpan) {
      return static_cast<Slot>(index_.offset_of(id) / kIdStep);
    }
    return others_.empty() ? 0 : find_other(id);
  }
  /// Makes the index cover the ids of a tape.
  void cover(const TapeEnd& lender);
  void add(Tag id, Slot slot) {
    if (!index_.covers(id)) [[unlikely]] {
      add_other(id, slot);
      return;
    }
    Tag*& page = pages_[(id - index_.base) / kIdStep / ImportIndex::kPageSlots];
    page = page == empty_page() ? new_page() : page;
    index_.offset_of(id) = slot * kIdStep;
  }
  void clear() noexcept;

 private:
  using Page = std::array<Tag, ImportIndex::kPageSlots>;

  static Tag* empty_page() { return empty_page_.data(); }
  static Tag* new_page();
  [[nodiscard]] Slot find_other(Tag id) const;
  void add_other(Tag id, Slot slot);

  /// Stands for each page that has no slot yet, and is never written.
  static constinit Page empty_page_;

  ImportIndex& index_;
  kernels::PoolVector<Tag*> pages_;
  std::unordered_map<Tag, Slot> others_;
};

}  // namespace xtape::detail
