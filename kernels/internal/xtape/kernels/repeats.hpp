#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace xtape::kernels {

/// Finds repeats in a long list of numbered operations. Most read a recent result, so an
/// operation's bucket lies near the number of its latest operand: the table is used from one end to
/// the other, and stays in the cache however long the list is.
class RepeatFinder {
 public:
  explicit RepeatFinder(std::size_t count) : heads_(std::bit_ceil(count + 1)), links_(count) {}

  /// The earlier operation with this key for which `is_same` holds. If there is none, it notes
  /// `number` and returns it. A result with very many uses crowds its buckets, and then a repeat
  /// may be missed.
  template <class IsSame>
  std::uint32_t first_like(std::uint32_t number, std::uint32_t latest_operand,
                           const std::array<std::uint64_t, 4>& key, const IsSame& is_same) {
    constexpr std::uint32_t kNeighbourhood = 8192;
    constexpr int kMostProbes = 16;
    std::uint64_t mixed = 0;
    for (const std::uint64_t part : key) {
      mixed = (std::rotl(mixed, 29) + part) * 0x9E3779B97F4A7C15;
    }
    const auto hash = static_cast<std::uint32_t>(mixed >> 32U);
    const std::uint32_t near =
        latest_operand != 0 ? latest_operand + (hash % kNeighbourhood) : hash;
    std::uint32_t& head = heads_[near & (heads_.size() - 1)];
    std::uint32_t next = head;
    for (int probe = 0; next != 0 && probe < kMostProbes; ++probe, next = links_[next - 1].next) {
      if (links_[next - 1].hash == hash && is_same(next - 1)) {
        return next - 1;
      }
    }
    links_[number] = {head, hash};
    head = number + 1;
    return number;
  }

 private:
  struct Link {
    std::uint32_t next;  ///< Counted from 1, as the heads are.
    std::uint32_t hash;
  };

  std::vector<std::uint32_t> heads_;
  std::vector<Link> links_;
};

}  // namespace xtape::kernels
