#pragma once

#include <catch2/catch_test_macros.hpp>
#include <limits>
#include <string>
#include <xtape/catch2.hpp>
#include <xtape/core.hpp>

namespace xtape::testing {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline IsClose equals(const Tensor& expected) {
  return IsClose(expected, {.relative = 0, .absolute = 0});
}

/// `f`, with its references out of the compiler's sight, as they are behind `this` or a pointer.
template <class F>
detail::Wrapper<F, false> vouched(F f) {
  return {std::move(f)};
}

/// The message of the `E` that `f` throws.
template <class E, class F>
std::string message_of(const F& f) {
  try {
    f();
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace xtape::testing

/// Checks that the code throws an `Exception` whose message contains `text`.
#define CHECK_REFUSED(Exception, text, ...)                                             \
  do {                                                                                  \
    const std::string message =                                                         \
        xtape::testing::message_of<Exception>([&] { static_cast<void>(__VA_ARGS__); }); \
    INFO(message);                                                                      \
    CHECK(message.find(text) != std::string::npos);                                     \
  } while (false)
