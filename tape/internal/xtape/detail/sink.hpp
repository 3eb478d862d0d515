#pragma once

#include <cstddef>
#include <xtape/kernels/rows.hpp>
#include <xtape/kernels/views.hpp>
#include <xtape/tensor.hpp>

namespace xtape::detail {

/// `kernels::Rows`, with the numbers in a tensor, so that they can be an op's input.
struct RowChoice {
  Tensor numbers;
  Index first_axis = 0;
  Index last_axis = 1;
};

/// Where a `vjp` puts the gradients of its op's inputs. Each call does nothing for an input
/// that is not wanted, and converts the gradient to the input's dtype.
class Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  /// Whether the input leads to a source.
  [[nodiscard]] virtual bool wants(std::size_t input) const = 0;
  /// The shape of a wanted input.
  [[nodiscard]] virtual Shape shape(std::size_t input) const = 0;

  /// Adds a whole gradient, summed over the axes along which the input was broadcast.
  virtual void add(std::size_t input, Tensor gradient) = 0;
  /// For an op whose inputs are all scalars: adds each element of a vector to the input in its
  /// place.
  virtual void add_elements(const Tensor& gradients) {
    for (Index i = 0; i < gradients.size(); ++i) {
      if (const auto input = static_cast<std::size_t>(i); wants(input)) {
        add(input, gradients(i));
      }
    }
  }
  /// Adds the gradient of one window of the input.
  virtual void add_slice(std::size_t input, const kernels::Window& window, Tensor gradient) = 0;
  /// Adds the gradient of some rows of the input.
  virtual void add_at(std::size_t input, const RowChoice& rows, Tensor gradient) = 0;
  /// Adds a whole gradient, except within a window.
  virtual void add_except(std::size_t input, const kernels::Window& window, Tensor gradient) = 0;
};

}  // namespace xtape::detail
