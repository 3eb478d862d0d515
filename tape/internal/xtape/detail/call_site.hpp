#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

namespace xtape::detail {

/// The return addresses of a call into the library. Operators take no default arguments, so
/// `std::source_location` cannot tell where they were called.
class CallSite {
 public:
  /// Takes the present stack.
  CallSite();

  bool operator==(const CallSite&) const = default;

  /// "file:line" of the innermost call from the user's code, or what stands in the way.
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] static std::vector<std::string> describe(std::span<const CallSite> sites);

 private:
  std::array<void*, 24> addresses_{};
  int depth_;
};

}  // namespace xtape::detail
