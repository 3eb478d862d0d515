#pragma once

#include <optional>
#include <vector>
#include <xtape/detail/tape_storage.hpp>

namespace xtape::detail {

/// For each row of a matrix, its columns in order.
struct Pattern {
  Index column_count = 0;
  std::vector<Index> starts{0};
  std::vector<Index> columns;

  [[nodiscard]] Index row_count() const { return std::ssize(starts) - 1; }
  [[nodiscard]] std::span<const Index> row(Index i) const {
    return {columns.data() + starts[i], columns.data() + starts[i + 1]};
  }
  [[nodiscard]] Pattern transposed() const;
};

/// A recorded function: the slots of its argument and its result, and the result's shape.
struct RecordedFunction {
  const TapeStorage& storage;
  Slot source;
  Slot target;
  Shape result_shape;
};

/// Which elements of the argument each of the result depends on, whatever their values; or nothing
/// if that is more than `most_entries` in all.
std::optional<Pattern> find_pattern(const RecordedFunction& f, Index most_entries);

/// A hash of the ops, operands and indices that decide the pattern. It is much quicker to find.
std::uint64_t fingerprint_of(const RecordedFunction& f);

}  // namespace xtape::detail
