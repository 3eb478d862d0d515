#pragma once

#include <array>
#include <functional>
#include <xtape/detail/results.hpp>

namespace xtape {
namespace detail {

/// The step that an argument `x` may take in place of `h`.
using StepLimit = std::function<Tensor(const Tensor& x, const Tensor& h)>;

std::vector<Tensor> run_across_ties(const ListFunction& f, std::span<const Tensor> x,
                                    const StepLimit& limit = nullptr);

/// Argument-dependent lookup does not search here, so a user's own function meets no rival.
namespace unassociated {

/// `f`, unless a run meets a tie (see `Tape::ties`). Then it has `f`'s value, and the derivatives
/// of the mean of `f(x + h)` and `f(x - h)`, extrapolated to h = 0. Only the arguments move. If the
/// first derivative does not settle as `h` shrinks, it throws NumericsError; a higher one that does
/// not is refused by its sweep.
template <class F>
  requires(!TensorLike<F>)
auto across_ties(F f) {
  return [f = std::move(f)](const auto&... x) {
    const std::array<Tensor, sizeof...(x)> arguments{Tensor(x)...};
    return from_list<ResultOf<sizeof...(x), F>>(
        run_across_ties(to_list_function<sizeof...(x)>(std::cref(f)), arguments));
  };
}

}  // namespace unassociated
}  // namespace detail

using namespace detail::unassociated;

}  // namespace xtape
