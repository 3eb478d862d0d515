#pragma once

#include <memory>
#include <xtape/detail/observer.hpp>

namespace xtape {

/// While it lives, the first NaN or infinity that an op of this thread makes, in either pass,
/// throws NumericsError with the op, the element, its inputs and the line of the forward call.
/// The line needs `-g`, and binutils' `addr2line` on the path.
class DetectAnomaly {
 public:
  DetectAnomaly();

 private:
  std::unique_ptr<detail::Observer> observer_;
};

}  // namespace xtape
