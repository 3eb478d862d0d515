#pragma once

#include <array>
#include <xtape/kernels/array.hpp>
#include <xtape/kernels/rows.hpp>

// Kernels on lists of coordinates: contiguous int64 arrays of shape [entries, rank]. They work out
// where entries go, as `Rows`; moving the values there is then an ordinary gather or scatter.
namespace xtape::kernels {

/// Throws IndexError, naming the entry, unless all coordinates lie within `shape`.
void check_coordinates(const Array& indices, const Shape& shape);

/// Whether the entries are in lexicographic order, with none repeated.
bool is_canonical(const Array& indices);

/// The entries in lexicographic order. Equal ones keep theirs.
Rows sorted_order(const Array& indices);

/// A canonical list, and the place in it of each entry of another.
struct Coalesced {
  Array indices;
  Rows places;
};

Coalesced coalesce(const Array& indices);

/// The union of two canonical lists, and the place in it of each of their entries.
struct Merged {
  Array indices;
  Rows first_places;
  Rows second_places;
};

Merged merge(const Array& first, const Array& second);

/// The place of each entry of `indices` among the distinct entries of `list`, or `kNoRow`.
Rows find_entries(const Array& indices, const Array& list);

/// The offsets of the true elements of a bool array.
Rows true_offsets(const Array& mask);

/// The inverse of a choice of distinct rows among `count`: `kNoRow` for those not chosen.
Rows inverse(const Rows& rows, Index count);

/// The coordinates of row-major offsets.
Array coordinates_of(const Rows& offsets, const Shape& shape);

/// Where a sparse matrix has entries, or else its transpose.
struct MatrixPattern {
  Array indices;
  std::array<Index, 2> extents;
  bool is_transposed = false;

  [[nodiscard]] MatrixPattern transposed() const { return {indices, extents, !is_transposed}; }
  /// The axis of `indices` that numbers the rows.
  [[nodiscard]] Index row_axis() const { return is_transposed ? 1 : 0; }
  [[nodiscard]] Index rows() const { return extents[row_axis()]; }
  [[nodiscard]] Index columns() const { return extents[1 - row_axis()]; }
};

/// The matrix with these values, times a dense one.
Array sparse_product(const MatrixPattern& pattern, const Array& values, const Array& dense);

/// The entries of `left rightᵀ` that lie in the pattern.
Array sampled_product(const MatrixPattern& pattern, const Array& left, const Array& right);

}  // namespace xtape::kernels
