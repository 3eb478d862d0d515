#include <algorithm>
#include <numeric>
#include <vector>
#include <xtape/ops/sparse.hpp>

#include "entries.hpp"

namespace xtape {
namespace {

XTAPE_OP(kEditDistance, "edit_distance", SweepPolicy::none);

/// The sequences of a sparse tensor, in order.
class Sequences {
 public:
  Sequences(const SparseTensor& x, const Shape& batch) {
    const SparseTensor sorted = coalesce(x.with_values(detached(x.values())));
    symbols_ = value_of(sorted.values());
    owners_ = kernels::rows_at(detail::coordinates_on(sorted, kernels::iota(batch.rank())), batch)
                  .numbers;
  }

  /// The symbols of sequence `number`. Each call must ask for the one after the last.
  template <class T>
  std::span<const T> next(Index number) {
    const Index first = position_;
    while (position_ < owners_.size() && owners_.data<Index>()[position_] == number) {
      ++position_;
    }
    return symbols_.elements<T>().subspan(first, position_ - first);
  }

 private:
  Array symbols_;
  Array owners_;
  Index position_ = 0;
};

template <class T>
std::size_t levenshtein(std::span<const T> a, std::span<const T> b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const T& symbol : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t substituted = diagonal + (symbol == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({substituted, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

Tensor distances(const SparseTensor& hypothesis, const SparseTensor& truth, bool normalize) {
  if (hypothesis.rank() != truth.rank() || truth.rank() == 0) {
    fail<ShapeError>("hypothesis has shape ", hypothesis.shape(), " and truth has ", truth.shape(),
                     ", but they must have one rank, of 1 or more");
  }
  if (hypothesis.dtype() != truth.dtype()) {
    fail<TypeError>("hypothesis is ", hypothesis.dtype(), ", but truth is ", truth.dtype());
  }
  Shape batch;
  for (Index axis = 0; axis + 1 < truth.rank(); ++axis) {
    batch.push_back(std::max(hypothesis.shape()[axis], truth.shape()[axis]));
  }
  Array y(DType::float32, batch);
  Sequences guesses(hypothesis, batch);
  Sequences answers(truth, batch);
  kernels::visit(truth.dtype(), [&]<class T>() {
    for (Index i = 0; i < y.size(); ++i) {
      const std::span<const T> answer = answers.next<T>(i);
      const auto distance = static_cast<float>(levenshtein(guesses.next<T>(i), answer));
      y.data<float>()[i] =
          normalize && distance > 0 ? distance / static_cast<float>(answer.size()) : distance;
    }
  });
  return y;
}

}  // namespace

Tensor edit_distance(const SparseTensor& hypothesis, const SparseTensor& truth, bool normalize) {
  return compose(
      kEditDistance, [&] { return distances(hypothesis, truth, normalize); }, hypothesis.values(),
      truth.values());
}

}  // namespace xtape
