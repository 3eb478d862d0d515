#pragma once

#include <vector>
#include <xtape/detail/observer.hpp>

namespace xtape::detail {

/// The overrides that were in force at another time or on another thread, in place of those of the
/// moment.
class RestoredOverrides final : public Observer {
 public:
  explicit RestoredOverrides(std::span<const Override> overrides) : overrides_(overrides) {}

 private:
  [[nodiscard]] std::span<const Override> overrides() const override { return overrides_; }
  [[nodiscard]] bool hides_outer_overrides() const override { return true; }

  std::span<const Override> overrides_;
};

inline std::vector<Override> current_overrides() {
  std::vector<Override> all;
  for (const Observer* it = thread_state.innermost_observer; it != nullptr; it = it->outer()) {
    all.insert(all.end(), it->overrides().begin(), it->overrides().end());
    if (it->hides_outer_overrides()) {
      break;
    }
  }
  return all;
}

}  // namespace xtape::detail
