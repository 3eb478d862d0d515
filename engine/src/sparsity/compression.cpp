#include "compression.hpp"

#include <algorithm>
#include <xtape/detail/moves.hpp>
#include <xtape/ops.hpp>

namespace xtape::detail {
namespace {

Index longest_row(const Pattern& pattern) {
  Index longest = 0;
  for (Index i = 0; i < pattern.row_count(); ++i) {
    longest = std::max(longest, std::ssize(pattern.row(i)));
  }
  return longest;
}

/// The pattern with only its rows that are longer than `limit`, or else with only the others.
Pattern rows_by_length(const Pattern& pattern, Index limit, bool longer) {
  Pattern part;
  part.column_count = pattern.column_count;
  for (Index i = 0; i < pattern.row_count(); ++i) {
    if (const std::span<const Index> row = pattern.row(i); (std::ssize(row) > limit) == longer) {
      part.columns.insert(part.columns.end(), row.begin(), row.end());
    }
    part.starts.push_back(std::ssize(part.columns));
  }
  return part;
}

/// The length of the longest row to find by forward sweeps. They are at least as many as that, and
/// the reverse ones as the most long rows that share a column.
Index best_limit(const Pattern& pattern) {
  constexpr Index kCostOfReverseSweep = 2;
  std::vector<Index> rows;
  rows.reserve(pattern.row_count());
  for (Index i = 0; i < pattern.row_count(); ++i) {
    rows.push_back(i);
  }
  const auto length = [&](Index i) { return std::ssize(pattern.row(i)); };
  std::ranges::stable_sort(rows, std::greater(), length);
  std::vector<Index> shared(pattern.column_count);
  Index most_shared = 0;
  std::pair<Index, Index> best{longest_row(pattern), longest_row(pattern)};
  for (std::size_t k = 0; k < rows.size() && kCostOfReverseSweep * most_shared < best.first; ++k) {
    for (const Index column : pattern.row(rows[k])) {
      most_shared = std::max(most_shared, ++shared[column]);
    }
    const Index limit = k + 1 < rows.size() ? length(rows[k + 1]) : 0;
    if (const Index cost = limit + (kCostOfReverseSweep * most_shared);
        limit < length(rows[k]) && cost < best.first) {
      best = {cost, limit};
    }
  }
  return best.second;
}

/// Gives each column the first colour that none which shares a row with it has, or -1 if it is
/// empty.
std::vector<Index> colour_columns(const Pattern& by_row, const Pattern& by_column, Index& count) {
  std::vector<Index> colours(by_row.column_count, -1);
  std::vector<Index> barred_for(by_row.column_count + 1, -1);
  count = 0;
  for (Index column = 0; column < by_row.column_count; ++column) {
    for (const Index i : by_column.row(column)) {
      for (const Index* other = by_row.row(i).data(); *other < column; ++other) {
        barred_for[colours[*other]] = column;
      }
    }
    if (!by_column.row(column).empty()) {
      colours[column] =
          std::ranges::find_if(barred_for, [&](Index barred) { return barred != column; }) -
          barred_for.begin();
      count = std::max(count, colours[column] + 1);
    }
  }
  return colours;
}

}  // namespace

Compression::Compression(const Pattern& pattern) {
  const Index limit = best_limit(pattern);
  const Pattern short_rows = rows_by_length(pattern, limit, false);
  const Pattern long_rows = rows_by_length(pattern, limit, true);
  const std::vector<Index> forward =
      colour_columns(short_rows, short_rows.transposed(), forward_count);
  const std::vector<Index> reverse =
      colour_columns(long_rows.transposed(), long_rows, reverse_count);
  const kernels::Array coordinates(DType::int64, {pattern.columns.size(), 2});
  const kernels::Array offsets(DType::int64, {pattern.columns.size()});
  const Index rows = pattern.row_count();
  for (Index i = 0, entry = 0; i < rows; ++i) {
    for (const Index j : pattern.row(i)) {
      coordinates.data<Index>()[2 * entry] = i;
      coordinates.data<Index>()[(2 * entry) + 1] = j;
      offsets.data<Index>()[entry++] =
          reverse[i] < 0 ? (forward[j] * rows) + i
                         : (forward_count * rows) + (reverse[i] * pattern.column_count) + j;
    }
  }
  indices = coordinates;
  places = offsets;
  forward_sweeps = forward;
  reverse_sweeps = reverse;
}

Tensor Compression::sweep(Linearisation& linear) const {
  const Tensor& x = linear.sources[0];
  const auto seed = [](const Tensor& sweeps, Index k, const Tensor& model) {
    return reshape(cast(sweeps == k, model.dtype()), model.shape());
  };
  std::vector<Tensor> found = linear.push_forward(
      forward_count, [&](Index k) { return std::vector<Tangent>{seed(forward_sweeps, k, x)}; });
  for (Index k = 0; k < reverse_count; ++k) {
    found.push_back(linear.pull_back(std::array{seed(reverse_sweeps, k, linear.targets[0])})[0]);
  }
  std::ranges::transform(found, found.begin(),
                         [](const Tensor& each) { return reshape(each, {each.size()}); });
  found.push_back(zeros({0}, x.dtype()));
  return cast(concat(found), x.dtype());
}

SparseTensor Compression::matrix(const Tensor& found) const {
  return {{.canonical = true},
          indices,
          take(found, {places}),
          {reverse_sweeps.size(), forward_sweeps.size()}};
}

}  // namespace xtape::detail
