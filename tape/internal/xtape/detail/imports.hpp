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
    const Slot slot = index_.find(id);
    return slot != 0 || others_.empty() ? slot : find_other(id);
  }
  /// `lender` holds the id. It is null for a value that inline code never meets.
  void add(Tag id, Slot slot, const TapeEnd* lender);
  void clear() noexcept;

 private:
  [[nodiscard]] Slot find_other(Tag id) const;

  ImportIndex& index_;
  kernels::PoolVector<Slot*> pages_;
  std::unordered_map<Tag, Slot> others_;
};

}  // namespace xtape::detail
