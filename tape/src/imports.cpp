#include <algorithm>
#include <xtape/detail/imports.hpp>

namespace xtape::detail {

constinit Imports::Page Imports::empty_page_ = [] {
  Page page{};
  page.fill(kTapeSpan);
  return page;
}();

void Imports::cover(const TapeEnd& lender) {
  pages_.assign((lender.count / ImportIndex::kPageSlots) + 1, empty_page());
  index_ = {.base = lender.base, .span = lender.count * kIdStep, .pages = pages_.data()};
}

void Imports::clear() noexcept {
  for (Tag* page : std::exchange(pages_, {})) {
    if (page != empty_page()) {
      kernels::free_block(page, sizeof(Page));
    }
  }
  index_ = {};
  others_.clear();
}

[[gnu::noinline]] Tag* Imports::new_page() {
  return (new (kernels::allocate_block(sizeof(Page))) Page(empty_page_))->data();
}

[[gnu::noinline]] Slot Imports::find_other(Tag id) const {
  const auto found = others_.find(id);
  return found == others_.end() ? 0 : found->second;
}

[[gnu::noinline]] void Imports::add_other(Tag id, Slot slot) { others_[id] = slot; }

}  // namespace xtape::detail
