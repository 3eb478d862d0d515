#pragma once

#include <optional>
#include <span>
#include <vector>
#include <xtape/kernels/array.hpp>

namespace xtape::kernels {

/// Cholesky's factors of a sparse matrix whose unknowns form small *islands*, which are coupled
/// only through a few *shared* ones: points and cameras, or subjects and their population. Each
/// island is eliminated as a dense block, which leaves a dense matrix of the shared unknowns.
class SchurFactors {
 public:
  /// Nothing unless the pattern has that form, and it pays. `starts` and `rows` give the lower
  /// triangle by columns.
  static std::optional<SchurFactors> plan(std::span<const int> starts, std::span<const int> rows);

  /// Of the matrix with `shift` added to its diagonal. Returns false if that is not definite.
  bool factorise(std::span<const double> values, double shift);
  void solve_in_place(std::span<double> x) const;

 private:
  struct Island {
    std::vector<int> own;
    std::vector<int> neighbours;  ///< Their places among the shared unknowns, in order.
    std::size_t first = 0;  ///< In `numbers_`: a row of `width()` for each of its own unknowns.

    [[nodiscard]] std::size_t width() const { return own.size() + neighbours.size(); }
  };

  void place_entries(std::span<const int> starts, std::span<const int> rows,
                     std::span<const int> island_of);
  bool eliminate(const Island& island, double shift);

  std::vector<Island> islands_;
  std::vector<int> shared_;
  /// The upper triangles: that of the shared unknowns, and then each island's rows.
  std::vector<double> numbers_;
  std::vector<std::size_t> places_;  ///< Of each entry of the matrix, in `numbers_`.
  Array shared_factor_;
};

}  // namespace xtape::kernels
