#include <cstdlib>

#include "../support/op_table.hpp"
#include "../support/testing.hpp"

namespace xtape::testing {
namespace {

/// Checks a compiled function against the eager one at each point, to the bit.
template <class F>
CompileStats check_replays(const F& f, const Tensors& points) {
  const auto compiled = compile(f);
  for (const Tensor& x : points) {
    CHECK_THAT(Tensor(compiled(x)), equals(Function(f)(x)));
  }
  return compiled.stats();
}

/// Random views, loops, sums and writes on arrays that are long enough to be fused.
Tensor long_array_program(std::uint64_t seed, const Tensor& x) {
  Random r(seed);
  const Index rows = x.shape(0) - 2;
  const Index columns = x.shape(1) - 2;
  Tensors wholes{x, x * 2};
  Tensors parts;
  const auto corner = [&] {
    return kernels::Window::box({r.between(0, 2), r.between(0, 2)}, {rows, columns});
  };
  const auto part = [&] {
    return parts.empty() || r.between(0, 2) == 0
               ? slice(r.pick(wholes), corner().start, {rows, columns})
               : r.pick(parts);
  };
  for (int i = 0; i < 25; ++i) {
    const Tensor a = part();
    const Tensor b = part();
    const Dims at = corner().start;
    const SliceSpec window{.begin = at, .end = {at[0] + rows, at[1] + columns}};
    Tensor& whole = wholes[r.between(0, 1)];
    switch (r.between(0, 9)) {
      case 0: parts.push_back(tanh(a) * b); break;
      case 1: parts.push_back(a - (0.5 * b(0))); break;
      case 2: parts.push_back(where(a > b, a, 0.25)); break;
      case 3: parts.push_back(reverse(a, r.between(0, 1)) + b); break;
      case 4: parts.push_back(a * cos(mean(b))); break;
      case 5: parts.push_back(a * reshape(max(tanh(b), 1), {-1, 1})); break;
      case 6: whole = strided_slice_update(std::move(whole), window, a); break;
      case 7: whole.at(r.between(0, rows), r.between(0, columns)) += a(0, 0); break;
      case 8: whole = sin(whole) + r.pick(wholes); break;
      default: parts.push_back(slice(concat({a, b}), {1, 0}, {rows, columns}));
    }
  }
  return sum(sin(wholes[0] + wholes[1])) + sum(square(part()));
}

}  // namespace

TEST_CASE("a compiled function is traced once, and gives whatever grad does") {
  int runs = 0;
  const auto loss = [&](const Tensor& w, const Tensor& b) {
    ++runs;
    return sum(tanh((w * w) + b));
  };
  const auto step = compile(value_and_grad(loss));
  for (const double b : {0.1, 0.2, 0.3}) {
    const Tensor w = random_normal({700}, static_cast<int>(10 * b));
    const auto [value, gradients] = step(w, b);
    const auto expected = value_and_grad(loss)(w, b);
    CHECK_THAT(value, IsClose(expected.first));
    CHECK_THAT(gradients[0], IsClose(expected.second[0]));
    CHECK_THAT(gradients[1], IsClose(expected.second[1]));
  }
  CHECK((runs == 4 && step.stats().traces == 1 && step.stats().replays == 2));
  CHECK(step.program().find("= tanh(%") != std::string::npos);
}

TEST_CASE("fused views, sums and writes agree with eager ones, and leave the arguments alone") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    INFO(seed);
    const Shape shape =
        std::array<Shape, 5>{{{5, 6}, {3, 900}, {22, 22}, {200, 5}, {40, 602}}}[seed % 5];
    const auto f = value_and_grad([seed](const Tensor& x) { return long_array_program(seed, x); });
    const auto compiled = compile(f);
    compiled(random_normal(shape, 0));
    const Tensor x = random_normal(shape, 1);
    const auto first = compiled(x);
    compiled(x + 1);
    CHECK_THAT(first.first, IsClose(f(x).first));
    CHECK_THAT(first.second, IsClose(f(x).second, {.relative = 1e-8}));
    CHECK_THAT(x, equals(random_normal(shape, 1)));
    CHECK(compiled.stats().replays == 2);
  }
}

TEST_CASE("a replay is never stale") {
  const Tensors scales{1.0, 2.0, 3.0, 0.25, 2.0};
  check_replays(
      [](const Tensor& s) { return sum(clip(s * Tensor{1.0, 4.0}, -kInf, s.item() + 1)); }, scales);
  CHECK(check_replays([](const Tensor& s) { return s > 1.5 ? exp(s) : sin(s); }, scales).traces ==
        2);
  CHECK(check_replays([](Real s) { return s > 1.5 ? exp(s) : sin(s); }, scales).traces == 2);
  CHECK(check_replays(
            [](Real s) { return fabs(s - 2) + fmin(s, 2) * fmax(s, 1.5) + fma(s, s, 0.1); }, scales)
            .traces == 1);
  CHECK(check_replays(
            [](const Tensor& s) { return gather(arange(5.0), cast(s, DType::int64)) * s; }, scales)
            .traces == 1);
  check_replays([](Real s) { return s * static_cast<int>(s) + s.value() + isnan(sqrt(s - 1)); },
                scales);
  check_replays(
      [](Real s) {
        while (s < 10) {
          s *= 1.5;
        }
        return s;
      },
      scales);
  check_replays(
      [](const Tensor& s) { return unique(cast(s * linspace(0, 1, 6), DType::int32)).values; },
      scales);
  check_replays([](const Tensor& s) { return to_sparse(relu(s - arange(4.0))).values(); }, scales);
  check_replays(
      [](const Tensor& s) { return record_op("unregistered", {s}, Tensor(2 * s.item())); }, scales);
  CHECK(check_replays([](const Tensor& x) { return x * x; },
                      {1.0, 2.0F, 3, {1.0}, {1.0, 2.0}, 4.0, 5})
            .traces == 5);

  const auto root = compile([](const Tensor& a) { return cholesky(a); });
  root(eye(2));
  CHECK_REFUSED(NumericsError, "cholesky: ", root(-eye(2)));
  const auto watched = compile([](const Tensor& x) {
    const DetectAnomaly anomalies;
    return log(x);
  });
  watched(1.0);
  CHECK_REFUSED(NumericsError, "log", watched(-1.0));
}

TEST_CASE("a failed guard is shown with its line, and guards that keep failing stop the tracing") {
  const auto f = compile([](const Tensor& x) { return x * x.item(); });
  for (int i = 0; i < 200; ++i) {
    CHECK(f(1.0 * i).item() == i * i);
  }
  CHECK((f.stats().traces < 100 && f.stats().replays == 0));
  CHECK(f.last_failed_guard().starts_with("guard 0"));
}

TEST_CASE("a capture keeps its gradient, even if it is watched after the trace") {
  const Tensor w = 3.0;
  const auto f = compile([&](const Tensor& x) { return w * sin(x); });
  f(1.0);
  {
    Tape tape;
    tape.watch(w);
    CHECK_THAT(tape.gradient(f(2.0), w), IsClose(std::sin(2.0)));
  }
  CHECK_THAT(f, HasCorrectGradient(0.5).with({.order = 2}));
  CHECK_THAT(least_squares(compile([](const Tensor& x) { return exp(x) - 2; }), 0.0).x,
             IsClose(std::log(2.0)));
}

TEST_CASE("compile wraps Jacobians, Hessians, vmap, checkpoints and roots") {
  const Function f = [](const Tensor& x) {
    const Tensor y = checkpoint([](const Tensor& v) { return cumsum(square(v)); }, x);
    return logsumexp(y) + sum(Tensor(reals(x)) * x);
  };
  const auto root = [](const Tensor& a) {
    return find_root([&](const Tensor& x) { return exp(x) + x - a; }, zeros_like(a));
  };
  const auto tall = [&](const Tensor& x) { return f(x) * linspace(0, 1, 9); };
  for (const Function& g :
       {hessian(f), jacobian(tall), Function(vmap(grad([](Real x) { return x * sin(x); }))),
        Function(grad(root))}) {
    const auto compiled = compile(g);
    for (int seed = 0; seed < 3; ++seed) {
      CHECK_THAT(compiled(random_normal({3}, seed)), IsClose(g(random_normal({3}, seed))));
    }
  }
}

TEST_CASE("XTAPE_COMPILE checks replays, or turns them off") {
  double factor = 1;
  const auto f = [&](const Tensor& x) { return factor * x; };
  setenv("XTAPE_COMPILE", "check", 1);
  const auto checked = compile(f);
  setenv("XTAPE_COMPILE", "off", 1);
  const auto off = compile(f);
  setenv("XTAPE_COMPILE", "maybe", 1);
  CHECK_REFUSED(LookupError, "must be on, check or off", compile(f));
  unsetenv("XTAPE_COMPILE");
  CHECK(checked(1.0).item() + checked(2.0).item() + off(3.0).item() == 6);
  factor = 2;
  CHECK_REFUSED(TapeError, "differs from an eager run", checked(1.0));
  CHECK(off(3.0).item() == 6);
}

}  // namespace xtape::testing
