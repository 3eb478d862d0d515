#include <algorithm>
#include <cmath>
#include <format>
#include <map>

#include "comparison.hpp"

namespace xtape::detail {
namespace {

/// The comparisons for one argument.
class Errors {
 public:
  Errors(const std::vector<Comparison>& comparisons, std::size_t argument) {
    for (const Comparison& c : comparisons) {
      if (c.argument == argument && std::isfinite(c.numeric.value)) {
        all_.push_back(c);
      }
    }
  }

  /// Whether everything would agree if the tape gave `mended(comparison)`.
  template <class F>
  [[nodiscard]] bool vanish_with(const F& mended, double slack = 0) const {
    return std::ranges::all_of(all_, [&](Comparison c) {
      c.analytic = mended(c);
      c.accuracy += slack;
      return c.agrees();
    });
  }

  /// Whether the tape's values would be right at `place(element, output)`.
  template <class F>
  [[nodiscard]] bool vanish_moved(const F& place) const {
    std::map<std::pair<Index, Index>, double> table;
    for (const Comparison& c : all_) {
      table[{c.element.value_or(-1), c.output.value_or(-1)}] = c.analytic;
    }
    return vanish_with([&](const Comparison& c) {
      const auto found = table.find(place(c.element.value_or(-1), c.output.value_or(-1)));
      return found == table.end() ? std::numeric_limits<double>::quiet_NaN() : found->second;
    });
  }

  [[nodiscard]] bool are_all_zero() const {
    return std::ranges::all_of(all_, [](const Comparison& c) { return c.analytic == 0; });
  }

  /// The comparison whose numeric value has the most correct digits.
  [[nodiscard]] const Comparison& sharpest() const {
    return *std::ranges::max_element(all_, {}, [](const Comparison& c) {
      return c.numeric.value == 0 ? 0 : std::abs(c.numeric.value) / c.tolerance();
    });
  }

 private:
  std::vector<Comparison> all_;
};

}  // namespace

std::string find_pattern(const Problem& problem, const std::vector<Comparison>& comparisons,
                         std::size_t argument) {
  const Errors errors(comparisons, argument);
  const Tensor& x = problem.inputs()[argument];
  if (errors.are_all_zero()) {
    return "the gradient is all zeros: does the function leave the tape, by item(), array() or "
           "stop_gradient?";
  }
  if (errors.vanish_with([](const Comparison& c) { return -c.analytic; })) {
    return "the gradient has the wrong sign";
  }
  const Comparison& sharpest = errors.sharpest();
  const double factor = sharpest.analytic / sharpest.numeric.value;
  if (errors.vanish_with([&](const Comparison& c) { return c.analytic / factor; },
                         sharpest.tolerance() / std::abs(sharpest.numeric.value))) {
    return std::format("the gradient is off by a constant factor of {:.9g}", factor);
  }
  if (is_complex(x.dtype())) {
    const bool complex_result = is_complex(problem.outputs()[0].dtype());
    const auto conjugated = [&](const Comparison& c) {
      return (c.element.value_or(0) + (complex_result ? c.output.value_or(0) : 0)) % 2 == 0
                 ? c.analytic
                 : -c.analytic;
    };
    return errors.vanish_with(conjugated) ? "a conjugate is missing" : "";
  }
  if (errors.vanish_moved([](Index element, Index output) { return std::pair(output, element); })) {
    return "the Jacobian is transposed";
  }
  if (x.rank() >= 2) {
    const Index rows = x.shape(-2);
    const Index columns = x.shape(-1);
    const auto transposed = [&](Index element, Index output) {
      const Index within = element % (rows * columns);
      return std::pair(element - within + ((within % columns) * rows) + (within / columns), output);
    };
    return errors.vanish_moved(transposed) ? "the gradient is transposed" : "";
  }
  return {};
}

}  // namespace xtape::detail
