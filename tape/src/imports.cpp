#include <algorithm>
#include <xtape/detail/imports.hpp>

namespace xtape::detail {
namespace {

using Page = std::array<Slot, ImportIndex::kPageSlots>;

/// Stands for each page that has no slot yet, and is never written.
constinit Page empty_page{};

}  // namespace

void Imports::add(Tag id, Slot slot, const TapeEnd* lender) {
  if (pages_.empty() && lender != nullptr) {
    pages_.assign((lender->count / ImportIndex::kPageSlots) + 1, empty_page.data());
    index_ = {.base = lender->base, .span = lender->count * kIdStep, .pages = pages_.data()};
  }
  if (id - index_.base >= index_.span) {
    others_[id] = slot;
    return;
  }
  const Tag position = (id - index_.base) / kIdStep;
  Slot*& page = pages_[position / ImportIndex::kPageSlots];
  if (page == empty_page.data()) {
    page = (new (kernels::allocate_block(sizeof(Page))) Page{})->data();
  }
  page[position % ImportIndex::kPageSlots] = slot;
}

void Imports::clear() noexcept {
  for (Slot* page : std::exchange(pages_, {})) {
    if (page != empty_page.data()) {
      kernels::free_block(page, sizeof(Page));
    }
  }
  index_ = {};
  others_.clear();
}

Slot Imports::find_other(Tag id) const {
  const auto found = others_.find(id);
  return found == others_.end() ? 0 : found->second;
}

}  // namespace xtape::detail
