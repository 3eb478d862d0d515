#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <xtape/detail/handle.hpp>

// A tape that will never be swept may be *dry*: an op of `Real`s then finds no slopes and writes no
// entry. Its result shares one slot with all others, so that it still counts as tracked, and is
// refused if it escapes. Whatever is about to read the tape must first call `end_dry_run`.
namespace xtape::detail {

struct DryRun {
  static constexpr auto kOne = std::bit_cast<std::uint64_t>(1.0);
  /// With only one serial number, each op would wait for the one before to store it.
  static constexpr std::size_t kSerials = 4;

  /// If it is set, the next op of `Real`s that calls the library gives its slot to be shared.
  bool is_allowed = false;
  Tag id = 0;  ///< Of each result; or 0 if the tape is not dry.
  std::array<std::uint64_t, kSerials> serials{kOne, kOne + 1, kOne + 2, kOne + 3};

  /// A number near 1 that no other result has, by which a tie is told from a value and its copy.
  double next_factor(std::size_t row) {
    return std::bit_cast<double>(serials[row % kSerials] += kSerials);
  }
  [[nodiscard]] std::size_t op_count() const {
    std::size_t count = 0;
    for (const std::uint64_t serial : serials) {
      count += (serial - kOne) / kSerials;
    }
    return count;
  }
};

}  // namespace xtape::detail
