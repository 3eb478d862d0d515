#pragma once

#include <array>
#include <unordered_map>
#include <vector>
#include <xtape/detail/ids.hpp>

#include "../program/program.hpp"

namespace xtape::detail {

/// The ids of a trace's values: their variables, ids for those that no tape has given one, and
/// whether another thread has used any.
class TracedIds {
 public:
  TracedIds() = default;
  TracedIds(const TracedIds&) = delete;
  TracedIds& operator=(const TracedIds&) = delete;
  ~TracedIds();

  [[nodiscard]] Variable find(Tag id) {
    const Page* page = id != 0 ? page_of(id, false) : nullptr;
    return page != nullptr ? (*page)[(id / kIdStep) % kPageSize] - 1 : kNoVariable;
  }
  void set(Tag id, Variable v) { (*page_of(id, true))[(id / kIdStep) % kPageSize] = v + 1; }

  /// An id that no tape has had or will have.
  Tag spare() {
    if (next_spare_ == spares_end_) {
      take_spares();
    }
    return std::exchange(next_spare_, next_spare_ + kIdStep);
  }

  [[nodiscard]] bool were_used_by_another_thread() const;

 private:
  // Ids come in a few long runs, and so are kept in pages.
  static constexpr std::size_t kPageSize = 256;
  using Page = std::array<Variable, kPageSize>;

  struct Watch {
    Zone* zone;
    unsigned uses_before;
    bool is_outermost;  ///< False if a trace around this one watches the zone too.
  };

  Page* page_of(Tag id, bool creates) {
    const Tag number = id / kIdStep / kPageSize;
    const auto& [recent_number, recent] = recent_[number % recent_.size()];
    return recent != nullptr && recent_number == number ? recent : look_up(id, creates);
  }
  Page* look_up(Tag id, bool creates);
  void take_spares();
  void watch(Tag id);

  std::unordered_map<Tag, Page> pages_;
  std::array<std::pair<Tag, Page*>, 64> recent_{};
  std::vector<Watch> watches_;
  Tag next_spare_ = 0;
  Tag spares_end_ = 0;
};

}  // namespace xtape::detail
