#include <numbers>

#include "reference.hpp"

namespace xtape::testing {
namespace {

constexpr unsigned kAnywhere = kElementwise | kAnyValues;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// `count` operands that broadcast, with values in a range.
auto operands(int count, double low = -2, double high = 2) {
  return [=](Random& r) {
    const Shape shape = r.shape();
    Arguments arguments;
    for (int k = 0; k < count; ++k) {
      arguments.x.push_back(r.values(count == 1 ? shape : r.narrowed(shape), low, high));
    }
    return arguments;
  };
}

Arguments small_integers(Random& r) {
  const Shape shape = r.shape();
  return {.x = {floor(r.values(shape, -1, 2)), floor(r.values(r.narrowed(shape), -1, 2))}};
}

Arguments reduction(Random& r) {
  const Shape shape = r.shape();
  return {.x = {r.values(shape)}, .d = r.axes(shape.rank()), .flag = r.coin()};
}

/// The same, with something in each result.
Arguments full_reduction(Random& r) {
  const Shape shape = r.full_shape(0, 3);
  return {.x = {r.values(joined(shape, {r.extent()}))},
          .d = r.permutation(shape.rank()),
          .flag = r.coin()};
}

Arguments truths(Random& r) {
  Arguments arguments = reduction(r);
  arguments.x[0] = arguments.x[0] > 0;
  return arguments;
}

Arguments along_axis(Random& r) {
  const Shape rest = r.full_shape(1, 2);
  const Shape shape = joined({r.extent()}, rest);
  return {.x = {r.values(shape)},
          .i = r.between(1, shape.rank() - 1),
          .j = r.between(0, 1),
          .flag = r.coin()};
}

Arguments matrices(Random& r) {
  const Shape batch = r.full_shape(0, 2);
  const auto [m, k, n] = std::array{r.extent(), r.extent(), r.extent()};
  const bool flip_a = r.coin();
  const bool flip_b = r.coin();
  return {.x = {r.values(joined(r.narrowed(batch), flip_a ? Dims{k, m} : Dims{m, k})),
                r.values(joined(r.narrowed(batch), flip_b ? Dims{n, k} : Dims{k, n}))},
          .i = flip_b ? 1 : 0,
          .flag = flip_a};
}

Naive mapped(const std::vector<Naive>& x, const std::function<double(double, double, double)>& f) {
  const Naive& middle = x[x.size() / 2];
  const Shape shape = kernels::broadcast_shapes(
      kernels::broadcast_shapes(x[0].shape(), middle.shape()), x.back().shape());
  return build(shape, [&](At at) { return f(x[0][at], middle[at], x.back()[at]); });
}

Naive exponential_sums(const Naive& x, const Dims& axes, bool keep) {
  return fold(x, axes, keep, 0, [](double s, double v) { return s + std::exp(v); });
}

Naive position_of_largest(const Naive& x, Index axis, double direction) {
  return build(spliced(x.shape(), axis, axis + 1, {}), [&](At at) {
    Index best = 0;
    for (Index k = 1; k < x.extent(axis); ++k) {
      best = direction * x[spliced(at, axis, axis, {k})] >
                     direction * x[spliced(at, axis, axis, {best})]
                 ? k
                 : best;
    }
    return static_cast<double>(best);
  });
}

double trigamma(double x) {
  const double far = x + 1000;
  return total(1000, [x](Index k) { return std::pow(x + static_cast<double>(k), -2); }) +
         (1 / far) + (0.5 / (far * far)) + (1 / (6 * far * far * far));
}

}  // namespace

// Within MAP, `a`, `b` and `c` are the elements of the operands.
#define MAP(...)                                                         \
  NAIVE(mapped(x,                                                        \
               [&]([[maybe_unused]] double a, [[maybe_unused]] double b, \
                   [[maybe_unused]] double c) -> double { return __VA_ARGS__; }))
#define FOLD(start, ...) \
  fold(x[0], d, flag, start, [](double s, double v) -> double { return __VA_ARGS__; })
#define LIKE_STD(name, traits, low, high) \
  {#name, traits, operands(1, low, high), CALL(name(x[0])), MAP(std::name(a))}

std::vector<OpRow> math_rows() {
  return {
      LIKE_STD(abs, kAnywhere | kComplex, -2, 2),
      LIKE_STD(floor, kAnywhere, -2, 2),
      LIKE_STD(ceil, kAnywhere, -2, 2),
      LIKE_STD(round, kAnywhere, -2, 2),
      LIKE_STD(sqrt, kElementwise | kComplex, 0.2, 3),
      LIKE_STD(exp, kElementwise | kComplex, -2, 2),
      LIKE_STD(expm1, kElementwise, -2, 2),
      LIKE_STD(log, kElementwise | kComplex, 0.2, 3),
      LIKE_STD(log1p, kElementwise, -0.7, 3),
      LIKE_STD(log2, kElementwise, 0.2, 3),
      LIKE_STD(log10, kElementwise, 0.2, 3),
      LIKE_STD(sin, kAnywhere | kComplex, -4, 4),
      LIKE_STD(cos, kAnywhere | kComplex, -4, 4),
      LIKE_STD(tan, kElementwise | kComplex, -1.2, 1.2),
      LIKE_STD(asin, kElementwise | kComplex, -0.8, 0.8),
      LIKE_STD(acos, kElementwise | kComplex, -0.8, 0.8),
      LIKE_STD(atan, kAnywhere | kComplex, -2, 2),
      LIKE_STD(sinh, kElementwise | kComplex, -2, 2),
      LIKE_STD(cosh, kElementwise | kComplex, -2, 2),
      LIKE_STD(tanh, kAnywhere | kComplex, -2, 2),
      LIKE_STD(asinh, kAnywhere, -2, 2),
      LIKE_STD(acosh, kElementwise | kComplex, 1.2, 3),
      LIKE_STD(atanh, kElementwise | kComplex, -0.8, 0.8),
      LIKE_STD(erf, kAnywhere, -2, 2),
      LIKE_STD(erfc, kAnywhere, -2, 2),
      LIKE_STD(lgamma, kElementwise, 0.3, 5),
      LIKE_STD(isnan, kAnywhere, -2, 2),
      LIKE_STD(isinf, kAnywhere, -2, 2),
      LIKE_STD(isfinite, kAnywhere, -2, 2),
      {"neg", kAnywhere | kComplex, operands(1), CALL(-x[0]), MAP(-a)},
      {"sign", kAnywhere, operands(1), CALL(sign(x[0])), MAP(std::copysign(1, a))},
      {"square", kAnywhere | kComplex, operands(1), CALL(square(x[0])), MAP(a * a)},
      {"reciprocal", kElementwise | kComplex, operands(1, 0.3, 3), CALL(reciprocal(x[0])),
       MAP(1 / a)},
      {"rsqrt", kElementwise | kComplex, operands(1, 0.3, 3), CALL(rsqrt(x[0])),
       MAP(std::pow(a, -0.5))},
      {"sigmoid", kAnywhere, operands(1), CALL(sigmoid(x[0])), MAP(1 / (1 + std::exp(-a)))},
      {"relu", kAnywhere, operands(1), CALL(relu(x[0])), MAP(std::max(a, 0.0))},
      {"softplus", kAnywhere, operands(1), CALL(softplus(x[0])), MAP(std::log(1 + std::exp(a)))},
      {"polygamma", kElementwise, operands(1, 0.5, 4), CALL(polygamma(1, x[0])), MAP(trigamma(a))},
      {"add", kAnywhere | kComplex, operands(2), CALL(x[0] + x[1]), MAP(a + b)},
      {"sub", kAnywhere | kComplex, operands(2), CALL(x[0] - x[1]), MAP(a - b)},
      {"mul", kAnywhere | kComplex, operands(2), CALL(x[0] * x[1]), MAP(a * b)},
      {"div", kElementwise | kComplex, operands(2, 0.4, 3), CALL(x[0] / x[1]), MAP(a / b)},
      {"mul_no_nan", kAnywhere | kComplex, operands(2), CALL(mul_no_nan(x[0], x[1])), MAP(a * b)},
      {"pow", kElementwise | kComplex, operands(2, 0.4, 2), CALL(pow(x[0], x[1])),
       MAP(std::pow(a, b))},
      {"maximum", kAnywhere, operands(2), CALL(maximum(x[0], x[1])), MAP(std::max(a, b))},
      {"minimum", kAnywhere, operands(2), CALL(minimum(x[0], x[1])), MAP(std::min(a, b))},
      {"hypot", kElementwise, operands(2, 0.3, 2), CALL(hypot(x[0], x[1])), MAP(std::hypot(a, b))},
      {"atan2", kElementwise, operands(2, -2, -0.3), CALL(atan2(x[0], x[1])),
       MAP(std::atan2(a, b))},
      {"sigmoid_cross_entropy_with_logits", kAnywhere, operands(2),
       CALL(sigmoid_cross_entropy_with_logits(x[0], x[1])),
       MAP(std::log(1 + std::exp(b)) - (a * b))},
      {"where", kAnywhere | kComplex, operands(3), CALL(where(real(x[0]) > 0, x[1], x[2])),
       MAP(a > 0 ? b : c)},
      {"clip", kAnywhere, operands(3), CALL(clip(x[0], x[1], x[2])),
       MAP(std::min(std::max(a, b), c))},
      {"equal", kAnywhere, small_integers, CALL(x[0] == x[1]), MAP(a == b)},
      {"not_equal", kAnywhere, small_integers, CALL(x[0] != x[1]), MAP(a != b)},
      {"less", kAnywhere, small_integers, CALL(x[0] < x[1]), MAP(a < b)},
      {"less_equal", kAnywhere, small_integers, CALL(x[0] <= x[1]), MAP(a <= b)},
      {"greater", kAnywhere, small_integers, CALL(x[0] > x[1]), MAP(a > b)},
      {"greater_equal", kAnywhere, small_integers, CALL(x[0] >= x[1]), MAP(a >= b)},
      {"logical_and", kAnywhere, small_integers, CALL(x[0] && x[1]), MAP(a != 0 && b != 0)},
      {"logical_or", kAnywhere, small_integers, CALL(x[0] || x[1]), MAP(a != 0 || b != 0)},
      {"logical_xor", kAnywhere, small_integers, CALL(logical_xor(x[0], x[1])),
       MAP((a != 0) != (b != 0))},
      {"logical_not", kAnywhere, small_integers, CALL(!(x[0] + x[1])), MAP(a + b == 0)},
      {"cast", kAnywhere, operands(1), CALL(cast(cast(x[0], DType::complex128), DType::float64)),
       MAP(a)},
      {"real", kAnywhere, operands(2), CALL(real(square(make_complex(x[0], x[1])))),
       MAP((a * a) - (b * b))},
      {"imag", kAnywhere, operands(2), CALL(imag(square(make_complex(x[0], x[1])))),
       MAP(2 * a * b)},
      {"conj", kAnywhere, operands(2), CALL(imag(conj(square(make_complex(x[0], x[1]))))),
       MAP(-2 * a * b)},
      {"make_complex", kElementwise, operands(2, 0.3, 2), CALL(abs(make_complex(x[0], x[1]))),
       MAP(std::hypot(a, b))},

      {"sum", kAnyValues | kComplex, reduction, CALL(sum(x[0], d, flag)), NAIVE(FOLD(0, s + v))},
      {"mean", kAnyValues | kComplex, full_reduction, CALL(mean(x[0], d, flag)),
       NAIVE(mapped({FOLD(0, s + v), FOLD(0, s + 1 + (0 * v))},
                    [](double a, double b, double) { return a / b; }))},
      {"prod", kComplex, reduction, CALL(prod(x[0], d, flag)), NAIVE(FOLD(1, s * v))},
      {"max", kAnyValues, full_reduction, CALL(max(x[0], d, flag)),
       NAIVE(FOLD(-kInfinity, std::max(s, v)))},
      {"min", kAnyValues, full_reduction, CALL(min(x[0], d, flag)),
       NAIVE(FOLD(kInfinity, std::min(s, v)))},
      {"norm", kAnyValues | kComplex, reduction, CALL(norm(x[0], d, flag)),
       NAIVE(FOLD(0, std::hypot(s, v)))},
      {"logsumexp", kAnyValues, full_reduction, CALL(logsumexp(x[0], d, flag)),
       NAIVE(FOLD(-kInfinity, std::log(std::exp(s) + std::exp(v))))},
      {"all", kPlain, truths, CALL(all(x[0], d, flag)), NAIVE(FOLD(1, std::min(s, v)))},
      {"any", kPlain, truths, CALL(any(x[0], d, flag)), NAIVE(FOLD(0, std::max(s, v)))},
      {"argmax", kAnyValues, along_axis, CALL(argmax(x[0], i)),
       NAIVE(position_of_largest(x[0], i, 1))},
      {"argmin", kAnyValues, along_axis, CALL(argmin(x[0], i)),
       NAIVE(position_of_largest(x[0], i, -1))},
      {"softmax", kAnyValues, along_axis, CALL(softmax(x[0], i)),
       NAIVE(mapped({x[0], exponential_sums(x[0], {i}, true)},
                    [](double a, double b, double) { return std::exp(a) / b; }))},
      {"log_softmax", kAnyValues, along_axis, CALL(log_softmax(x[0], i)),
       NAIVE(mapped({x[0], exponential_sums(x[0], {i}, true)},
                    [](double a, double b, double) { return a - std::log(b); }))},
      {"cumsum", kAnyValues | kComplex, along_axis,
       CALL(cumsum(x[0], i, {.exclusive = j == 1, .reverse = flag})),
       NAIVE(build(x[0].shape(),
                   [&](At at) {
                     return total(x[0].extent(i), [&](Index k) {
                       return (flag ? k - at[i] : at[i] - k) >= j ? x[0][with(at, i, k)] : 0;
                     });
                   }))},

      {"matmul", kAnyValues | kComplex, matrices, CALL(matmul(x[0], x[1], {flag, i == 1})),
       NAIVE(product(flag ? flipped(x[0]) : x[0], i == 1 ? flipped(x[1]) : x[1]))},
      {"dot", kAnyValues | kComplex,
       [](Random& r) {
         const Index inner = r.extent();
         return Arguments{.x = {r.values(joined(r.shape(0, 1), {inner})),
                                r.values(joined({inner}, r.shape(0, 1)))}};
       },
       CALL(dot(x[0], x[1])),
       NAIVE(
           build(joined(part(x[0].shape(), 0, x[0].rank() - 1), part(x[1].shape(), 1, x[1].rank())),
                 [&](At at) {
                   const Index split = x[0].rank() - 1;
                   return total(x[1].extent(0), [&](Index k) {
                     return x[0][joined(part(at, 0, split), {k})] *
                            x[1][joined({k}, part(at, split, at.rank()))];
                   });
                 }))},
      {"outer", kAnyValues | kComplex,
       [](Random& r) { return Arguments{.x = {r.values({r.extent()}), r.values({r.extent()})}}; },
       CALL(outer(x[0], x[1])),
       NAIVE(build({x[0].size(), x[1].size()},
                   [&](At at) { return x[0][{at[0]}] * x[1][{at[1]}]; }))},
      {"bias_add", kAnyValues | kComplex,
       [](Random& r) {
         const Shape shape = r.shape(1, 3);
         return Arguments{.x = {r.values(shape), r.values({shape.back()})}};
       },
       CALL(bias_add(x[0], x[1])), MAP(a + b)},
  };
}

}  // namespace xtape::testing
