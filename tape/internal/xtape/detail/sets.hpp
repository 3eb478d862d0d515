#pragma once

#include <optional>
#include <xtape/detail/sink.hpp>

namespace xtape::detail {

/// Unions of sets of inputs, from which the pattern of a sparse Jacobian is found. A set is named
/// by a float64 number, so that ops can move it, and 0 is the empty one.
class Sets {
 public:
  Sets() = default;
  Sets(const Sets&) = delete;
  Sets& operator=(const Sets&) = delete;
  virtual ~Sets() = default;

  /// Element by element. They broadcast, and nothing stands for empty sets.
  virtual Tensor unite(const std::optional<Tensor>& a, const std::optional<Tensor>& b) = 0;
  /// Over some axes, which stay with extent 1.
  virtual Tensor unite_over(const std::optional<Tensor>& x, const Dims& axes) = 0;
  /// `updates`, which broadcast, into some rows of empty sets of `shape`.
  virtual Tensor unite_at(const Shape& shape, const RowChoice& rows,
                          const std::optional<Tensor>& updates) = 0;
};

}  // namespace xtape::detail
