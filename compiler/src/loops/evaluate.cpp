#include "evaluate.hpp"

#include <algorithm>

namespace xtape::detail::loops {

void call_on_lanes(const Function& function, std::size_t count, double* out, const double* a,
                   const double* b, const double* c) {
  if (function.loop == nullptr) {
    for (std::size_t i = 0; i < count; ++i) {
      out[i] = function.binary != nullptr ? function.binary(a[i], b[i])
                                          : function.ternary(a[i], b[i], c[i]);
    }
  } else if (function.dtype == DType::float64) {
    function.loop(static_cast<Index>(count), out, std::array<const void*, 2>{a, b}.data(), 0);
  } else {
    const auto narrow = [](double x) { return static_cast<float>(x); };
    std::array<float, kMostCallLanes> first;
    std::array<float, kMostCallLanes> second;
    std::transform(a, a + count, first.begin(), narrow);
    std::transform(b, b + count, second.begin(), narrow);
    function.loop(static_cast<Index>(count), first.data(),
                  std::array<const void*, 2>{first.data(), second.data()}.data(), 0);
    std::copy_n(first.begin(), count, out);
  }
}

}  // namespace xtape::detail::loops
