#pragma once

#include <mutex>
#include <xtape/compile.hpp>
#include <xtape/detail/closed_function.hpp>
#include <xtape/detail/repeatable.hpp>
#include <xtape/ode.hpp>

namespace xtape::detail {

using OnLists = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// `f`, which takes t, y and then these captures.
OdeSystem system_of(const OnLists& f, std::span<const Tensor> captures);

/// All that is compiled of one f. Each function takes f's captures last.
class OdeCode {
 public:
  /// Takes out the captures, to which it adds the constants in which f differs from an earlier one.
  /// The code of the last few functions stays for later calls.
  static std::shared_ptr<const OdeCode> of(ClosedFunction f, std::vector<Tensor>& captures);

  OdeCode(const void* identity, const OnLists& f);

  /// A function of a vector {t, h} and y, which gives the end of a step and its error. With a
  /// tangent, that follows y, and its end and error follow those; and the vector goes on with a 1
  /// for each capture that moves, and a 0 for the others.
  [[nodiscard]] const Repeatable& attempt(bool with_tangent,
                                          std::span<const Tensor> arguments) const;

  Compiled<OnLists> slope;  ///< Of t and y.
  /// Of a matrix with rows {t, h, whether the state moves on}, and y: the last state, and each
  /// row's end.
  Compiled<OnLists> steps;

 private:
  const void* identity_;
  OnLists f_;
  mutable std::array<std::once_flag, 2> once_;
  mutable std::array<std::unique_ptr<const Repeatable>, 2> attempts_;
};

}  // namespace xtape::detail
