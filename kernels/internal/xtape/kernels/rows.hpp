#pragma once

#include <xtape/kernels/array.hpp>

// Gathers and scatters, all reduced to one form.
namespace xtape::kernels {

/// A choice among the sub-arrays that the axes [first_axis, last_axis) of an array number.
struct Rows {
  /// Contiguous int64 row numbers, in range. `kNoRow` reads as zeros and is never written.
  Array numbers;
  Index first_axis = 0;
  Index last_axis = 1;

  /// The shape of the chosen rows: that of `numbers` takes the place of the axes.
  [[nodiscard]] Shape chosen_shape(const Shape& whole) const;
};

inline constexpr Index kNoRow = -1;

/// The rows at integer `indices` along one axis. Negative ones wrap; others throw IndexError.
Rows rows_along(const Array& indices, const Shape& shape, Index axis);

/// The rows whose coordinates, over the leading axes, lie along the last axis of `indices`.
Rows rows_at(const Array& indices, const Shape& shape);

/// `rows` with `kNoRow` for each one that a later one repeats.
Rows last_occurrences(const Rows& rows);

Array take(const Array& x, const Rows& rows);

/// Adds to the rows of a contiguous array, in order.
void add_to_rows(const Array& target, const Rows& rows, const Array& updates);

/// Overwrites the rows of a contiguous array, in order.
void put_rows(const Array& target, const Rows& rows, const Array& updates);

}  // namespace xtape::kernels
