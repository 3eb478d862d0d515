#pragma once

#include <limits>
#include <numeric>
#include <vector>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/shapes.hpp>

namespace xtape::mpi::detail {

/// A number of elements as MPI takes it.
inline int count_of(Index elements) {
  if (elements > std::numeric_limits<int>::max()) {
    kernels::fail<ShapeError>(elements,
                              " elements are too many for one message: the limit is 2^31 - 1");
  }
  return static_cast<int>(elements);
}

/// How the first axis of a tensor is shared among the ranks. All ranks hold the same.
class Pieces {
 public:
  /// `rows` has an entry for each rank; `shape` counts but for its first extent.
  Pieces(const Shape& shape, std::vector<Index> rows) : whole_(shape), rows_(std::move(rows)) {
    whole_[0] = std::accumulate(rows_.begin(), rows_.end(), Index{0}, kernels::checked_add);
    count_of(kernels::checked_size(whole_));
    int offset = 0;
    for (const Index count : rows_) {
      counts_.push_back(count_of(count * kernels::product(whole_, 1, whole_.rank())));
      offsets_.push_back(std::exchange(offset, offset + counts_.back()));
    }
  }

  static Pieces even(const Shape& shape, int ranks) {
    std::vector<Index> rows(static_cast<std::size_t>(ranks), shape[0] / ranks);
    std::fill_n(rows.begin(), shape[0] % ranks, (shape[0] / ranks) + 1);
    return {shape, std::move(rows)};
  }

  [[nodiscard]] const Shape& whole() const { return whole_; }
  [[nodiscard]] Shape piece(int rank) const {
    return kernels::spliced(whole_, 0, 1, {rows_[rank]});
  }
  [[nodiscard]] const std::vector<int>& counts() const { return counts_; }
  [[nodiscard]] const std::vector<int>& offsets() const { return offsets_; }

 private:
  Shape whole_;
  std::vector<Index> rows_;
  std::vector<int> counts_;
  std::vector<int> offsets_;
};

}  // namespace xtape::mpi::detail
