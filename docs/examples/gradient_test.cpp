// Gradient tests to copy. Run them with `./run docs/examples/gradient_test.cpp`.

#include <catch2/catch_test_macros.hpp>
#include <xtape/catch2.hpp>
#include <xtape/xtape.hpp>

using xtape::HasCorrectGradient;
using xtape::IsClose;
using xtape::Tensor;

TEST_CASE("a model has the right value and gradient") {
  const auto model = [](const Tensor& w, const Tensor& x) { return sum(tanh(dot(w, x))); };
  const Tensor w = {{0.5, -0.5}, {1.0, 0.25}};
  const Tensor x = {1.0, 1.0};
  REQUIRE_THAT(model(w, x), IsClose(std::tanh(1.25)));
  REQUIRE_THAT(model, HasCorrectGradient(w, x));
}

TEST_CASE("a custom op is right to second order") {
  const auto cube = xtape::custom_gradient(
      "cube", [](const Tensor& x) { return x * x * x; },
      [](const xtape::GradientContext& op) { return 3 * square(op.input()) * op.cotangent(); });
  REQUIRE_THAT(cube, HasCorrectGradient(Tensor{0.5, -2.0}).with({.order = 2}));
}
