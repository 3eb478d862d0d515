// A plugin that links xtape, for a host that does not.

#include <thread>
#include <xtape/core.hpp>

/// Takes a gradient on the host's thread and on a new one, and counts those that are wrong.
extern "C" int wrong_slopes() {
  int wrong = 0;
  const auto check = [&] {
    const auto f = [](const xtape::Tensor& x) { return x(0) * sum(square(x)); };
    wrong += all(xtape::grad(f)(xtape::Tensor{1.0, 2.0}) == xtape::Tensor{7.0, 4.0}) ? 0 : 1;
  };
  check();
  std::thread(check).join();
  return wrong;
}
