#include "schur.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/lapack.hpp>

namespace xtape::kernels {
namespace {

constexpr int kShared = -1;
/// So many sums stay in registers. The last run of a row reads past its end.
constexpr std::size_t kRun = 8;

template <class Visit>
void each_coordinate(std::span<const int> starts, std::span<const int> rows, const Visit& visit) {
  for (int column = 0; column + 1 < std::ssize(starts); ++column) {
    for (int k = starts[column]; k < starts[column + 1]; ++k) {
      visit(rows[k], column);
    }
  }
}

/// For each unknown, one that stands for its island; or `kShared`. From the least coupled on, each
/// joins the islands that it touches, unless they would become too large.
std::vector<int> find_islands(std::span<const int> starts, std::span<const int> rows) {
  constexpr std::size_t kLargestIsland = 16;
  const std::size_t order = starts.size() - 1;
  std::vector<std::vector<int>> coupled(order);
  each_coordinate(starts, rows, [&](int row, int column) {
    coupled[row].push_back(column);
    coupled[column].push_back(row);
  });
  std::vector<int> turns(order);
  std::iota(turns.begin(), turns.end(), 0);
  std::ranges::stable_sort(turns, {}, [&](int i) { return coupled[i].size(); });
  std::vector<int> island_of(order, kShared);
  std::vector<std::vector<int>> members(order);
  for (const int i : turns) {
    std::vector<int> joined{i};
    for (std::size_t k = 0; k < coupled[i].size() && joined.size() <= kLargestIsland; ++k) {
      if (const int other = coupled[i][k];
          island_of[other] != kShared && std::ranges::count(joined, other) == 0) {
        joined.insert(joined.end(), members[island_of[other]].begin(),
                      members[island_of[other]].end());
      }
    }
    if (joined.size() <= kLargestIsland) {
      std::ranges::for_each(joined, [&](int each) { island_of[each] = i; });
      members[i] = std::move(joined);
    }
  }
  return island_of;
}

void subtract_multiple(double* to, double factor, const double* from, std::size_t count) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
    to[i] -= factor * from[i];
  }
}

}  // namespace

std::optional<SchurFactors> SchurFactors::plan(std::span<const int> starts,
                                               std::span<const int> rows) {
  constexpr std::size_t kMostShared = 4000;
  constexpr double kGainOfDenseWork = 10;
  std::vector<int> island_of = find_islands(starts, rows);
  SchurFactors factors;
  std::vector<int> numbers(island_of.size(), kShared);  // Of islands, or among the shared.
  for (int i = 0; i < std::ssize(island_of); ++i) {
    if (island_of[i] == kShared) {
      numbers[i] = static_cast<int>(factors.shared_.size());
      factors.shared_.push_back(i);
      continue;
    }
    if (int& number = numbers[island_of[i]]; number == kShared) {
      number = static_cast<int>(factors.islands_.size());
      factors.islands_.emplace_back();
    }
    island_of[i] = numbers[island_of[i]];
    factors.islands_[island_of[i]].own.push_back(i);
  }
  if (factors.shared_.size() > kMostShared) {
    return std::nullopt;
  }
  each_coordinate(starts, rows, [&](int row, int column) {
    if ((island_of[row] == kShared) != (island_of[column] == kShared)) {
      factors.islands_[std::max(island_of[row], island_of[column])].neighbours.push_back(
          numbers[island_of[row] == kShared ? row : column]);
    }
  });
  double work = 0;
  std::size_t size = factors.shared_.size() * factors.shared_.size();
  std::vector<const Island*> met_by(factors.shared_.size());
  for (Island& island : factors.islands_) {
    std::erase_if(island.neighbours,
                  [&](int each) { return std::exchange(met_by[each], &island) == &island; });
    std::ranges::sort(island.neighbours);
    island.first = std::exchange(size, size + (island.own.size() * island.width()));
    work += static_cast<double>(island.own.size() * island.width() * island.width());
  }
  if (std::pow(factors.shared_.size(), 3) / 3 > kGainOfDenseWork * work) {
    return std::nullopt;
  }
  factors.numbers_.resize(size + kRun);
  factors.place_entries(starts, rows, island_of);
  return factors;
}

void SchurFactors::place_entries(std::span<const int> starts, std::span<const int> rows,
                                 std::span<const int> island_of) {
  std::vector<int> rank(island_of.size());  // Within its island, or among the shared.
  const auto number = [&](const std::vector<int>& list) {
    for (int k = 0; const int i : list) {
      rank[i] = k++;
    }
  };
  number(shared_);
  std::ranges::for_each(islands_, number, &Island::own);
  places_.reserve(rows.size());
  each_coordinate(starts, rows, [&](int later, int earlier) {
    if (island_of[earlier] == kShared && island_of[later] == kShared) {
      places_.push_back((rank[earlier] * shared_.size()) + rank[later]);
      return;
    }
    const auto [own, other] =
        island_of[earlier] != kShared ? std::pair(earlier, later) : std::pair(later, earlier);
    const Island& island = islands_[island_of[own]];
    const std::size_t column =
        island_of[other] != kShared
            ? rank[other]
            : island.own.size() + (std::ranges::lower_bound(island.neighbours, rank[other]) -
                                   island.neighbours.begin());
    places_.push_back(island.first + (rank[own] * island.width()) + column);
  });
}

bool SchurFactors::eliminate(const Island& island, double shift) {
  const std::size_t own = island.own.size();
  const std::size_t width = island.width();
  double* const block = &numbers_[island.first];
  for (std::size_t i = 0; i < own; ++i) {
    double* const row = block + (i * width);
    row[i] += shift;
    for (const double* above = block; above < row; above += width) {
      subtract_multiple(row + i, above[i], above + i, width - i);
    }
    if (!(row[i] > 0)) {
      return false;
    }
    std::transform(row + i, row + width, row + i,
                   [scale = 1 / std::sqrt(row[i])](double x) { return x * scale; });
  }
  for (std::size_t j = own; j < width; ++j) {
    double* const to = &numbers_[island.neighbours[j - own] * shared_.size()];
    for (std::size_t first = j; first < width; first += kRun) {
      std::array<double, kRun> sums{};
      for (const double* row = block; row < block + (own * width); row += width) {
#pragma GCC unroll 8
        for (std::size_t k = 0; k < kRun; ++k) {
          sums[k] += row[j] * row[first + k];
        }
      }
      const int* const places = &island.neighbours[first - own];
#pragma GCC unroll 8
      for (std::size_t k = 0; k < kRun; ++k) {
        if (first + k < width) {
          to[places[k]] -= sums[k];
        }
      }
    }
  }
  return true;
}

bool SchurFactors::factorise(std::span<const double> values, double shift) {
  std::ranges::fill(numbers_, 0);
  for (std::size_t k = 0; k < values.size(); ++k) {
    numbers_[places_[k]] = values[k];
  }
  if (!std::ranges::all_of(islands_,
                           [&](const Island& island) { return eliminate(island, shift); })) {
    return false;
  }
  const std::size_t count = shared_.size();
  const Array matrix(DType::float64, {count, count});
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = 0; j < count; ++j) {
      matrix.data<double>()[(i * count) + j] =
          numbers_[(std::min(i, j) * count) + std::max(i, j)] + (i == j ? shift : 0);
    }
  }
  try {
    shared_factor_ = contiguous(cholesky(matrix));
  } catch (const NumericsError&) {
    return false;
  }
  return true;
}

void SchurFactors::solve_in_place(std::span<double> x) const {
  const auto unknown = [&](const Island& island, std::size_t j) -> double& {
    return x[j < island.own.size() ? island.own[j]
                                   : shared_[island.neighbours[j - island.own.size()]]];
  };
  for (const Island& island : islands_) {
    for (std::size_t i = 0; i < island.own.size(); ++i) {
      const double* const row = &numbers_[island.first + (i * island.width())];
      const double found = unknown(island, i) /= row[i];
      for (std::size_t j = i + 1; j < island.width(); ++j) {
        unknown(island, j) -= row[j] * found;
      }
    }
  }
  const std::size_t count = shared_.size();
  std::vector<double> y(count);
  for (std::size_t i = 0; i < count; ++i) {
    const double* const row = shared_factor_.data<double>() + (i * count);
    y[i] = (x[shared_[i]] - std::transform_reduce(row, row + i, y.begin(), 0.0)) / row[i];
  }
  for (std::size_t i = count; i-- > 0;) {
    const double* const row = shared_factor_.data<double>() + (i * count);
    subtract_multiple(y.data(), x[shared_[i]] = y[i] / row[i], row, i);
  }
  for (const Island& island : islands_) {
    for (std::size_t i = island.own.size(); i-- > 0;) {
      const double* const row = &numbers_[island.first + (i * island.width())];
      double rest = unknown(island, i);
      for (std::size_t j = i + 1; j < island.width(); ++j) {
        rest -= row[j] * unknown(island, j);
      }
      unknown(island, i) = rest / row[i];
    }
  }
}

}  // namespace xtape::kernels
