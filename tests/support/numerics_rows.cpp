#include <numbers>

#include "reference.hpp"

namespace xtape::testing {
namespace {

/// Lines along axis `i`, which is not empty, and a small count `j`.
Arguments lines(Random& r) {
  const Shape rest = r.shape(0, 2);
  const Index axis = r.between(0, rest.rank());
  return {.x = {r.values(spliced(rest, axis, axis, {r.between(1, 5)}))},
          .i = axis,
          .j = r.between(1, 4),
          .flag = r.coin()};
}

Arguments last_lines(Random& r) {
  const Index length = r.between(1, 5);
  return {.x = {r.values(joined(r.shape(0, 2), {length}))}, .j = r.between(0, length)};
}

Arguments planes(Random& r) {
  const Shape plane = r.full_shape(2, 2);
  return {.x = {r.values(joined(r.shape(0, 1), plane))}};
}

/// The rows check the real part of a transform less twice its imaginary part.
double both_parts_of_turn(double turns) {
  return std::cos(2 * std::numbers::pi * turns) - (2 * std::sin(2 * std::numbers::pi * turns));
}
double share(Index part, Index whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

Naive naive_transform(const Naive& x, Index axis, Index n, Index terms, int sign) {
  return build(with(x.shape(), axis, terms), [&](At at) {
    return total(std::min(n, x.extent(axis)),
                 [&](Index k) {
                   return x[with(at, axis, k)] * both_parts_of_turn(share(sign * k * at[axis], n));
                 }) /
           static_cast<double>(sign > 0 ? n : 1);
  });
}

Naive naive_real_inverse(const Naive& x, Index axis, Index n) {
  return build(with(x.shape(), axis, n), [&](At at) {
    return total(n, [&](Index k) {
      const Index term = std::min(k, n - k);
      return term < x.extent(axis) ? x[with(at, axis, term)] *
                                         std::cos(2 * std::numbers::pi * share(k * at[axis], n)) /
                                         static_cast<double>(n)
                                   : 0;
    });
  });
}

Naive naive_plane_transform(const Naive& x, int sign) {
  const Index m = x.extent(-2);
  const Index n = x.extent(-1);
  return build(x.shape(), [&](At at) {
    return total(m * n,
                 [&](Index k) {
                   return x[spliced(at, at.rank() - 2, at.rank(), {k / n, k % n})] *
                          both_parts_of_turn(sign * (share(k / n * at[at.rank() - 2], m) +
                                                     share(k % n * at.back(), n)));
                 }) /
           static_cast<double>(sign > 0 ? m * n : 1);
  });
}

Arguments filters(Random& r) {
  const Index rank = r.between(1, 2);
  const Shape small = r.full_shape(rank, rank);
  Shape large = small;
  std::ranges::for_each(large, [&](Index& extent) { extent += r.between(0, 3); });
  const bool is_swapped = r.coin();
  return {.x = {r.values(is_swapped ? small : large), r.values(is_swapped ? large : small)},
          .i = r.between(0, 2)};
}

Naive naive_convolution(const Naive& a, const Naive& b, Index mode) {
  Shape whole;
  Shape kept;
  for (Index axis = 0; axis < a.rank(); ++axis) {
    const auto [shorter, longer] = std::minmax({a.extent(axis), b.extent(axis)});
    whole.push_back(shorter + longer - 1);
    kept.push_back(
        std::array{whole.back(), a.rank() == 1 ? longer : a.extent(axis), longer - shorter + 1}.at(
            mode));
  }
  const auto moved = [](Dims at, const std::function<Index(Index)>& by) {
    for (Index axis = 0; axis < at.rank(); ++axis) {
      at[axis] += by(axis);
    }
    return at;
  };
  Naive full(whole);
  each(a.shape(), [&](At u) {
    each(b.shape(),
         [&](At v) { full[moved(u, [&](Index axis) { return v[axis]; })] += a[u] * b[v]; });
  });
  return build(kept, [&](At at) {
    return full[moved(at, [&](Index axis) { return (whole[axis] - kept[axis]) / 2; })];
  });
}

/// The place in its line of the element that has `at[axis]` smaller ones.
Index place_of_rank(const Naive& x, At at, Index axis) {
  Dims order = kernels::iota(x.extent(axis));
  std::ranges::stable_sort(order, {}, [&](Index k) { return x[with(at, axis, k)]; });
  return order[at[axis]];
}

Arguments table(Random& r) {
  const Index count = r.between(1, 4);
  return {.x = {r.values(r.shape(), -1, 4), arange(count) + r.values({count}, 0, 0.5),
                r.values({count})},
          .flag = r.coin()};
}

double interpolated(double x, const Naive& xp, const Naive& fp) {
  double y = fp[{0}];
  for (Index k = 1; k < xp.size(); ++k) {
    y +=
        (fp[{k}] - fp[{k - 1}]) * std::clamp((x - xp[{k - 1}]) / (xp[{k}] - xp[{k - 1}]), 0.0, 1.0);
  }
  return y;
}

Arguments small_matrices(Random& r) {
  const Index n = r.extent();
  return {.x = {r.values(joined(r.shape(0, 1), {n, n}))}};
}

Naive exponential_series(const Naive& a) {
  Naive sum = build(a.shape(), [](At) { return 0; });
  for (int k = 50; k > 0; --k) {
    const Naive next = product(a, sum);
    sum = build(a.shape(),
                [&](At at) { return (next[at] / k) + (at.back() == at[at.rank() - 2] ? 1 : 0); });
  }
  return sum;
}

Arguments full_rank(Random& r) {
  const Shape matrix{r.extent(), r.extent()};
  const Shape shape = joined(r.shape(0, 1), matrix);
  return {.x = {r.values(shape, -0.5, 0.5) +
                slice(2 * eye(3), {0, 0}, part(shape, shape.rank() - 2, shape.rank()))}};
}

Naive naive_variance(const Naive& x, const Dims& axes, bool keep) {
  const Naive counts = fold(x, axes, true, 0, [](double n, double) { return n + 1; });
  const Naive sums = fold(x, axes, true, 0, std::plus());
  return fold(
      build(x.shape(),
            [&](At at) { return std::pow(x[at] - (sums[at] / counts[at]), 2) / counts[at]; }),
      axes, keep, 0, std::plus());
}

}  // namespace

std::vector<OpRow> numerics_rows() {
  return {
      {"qr", kPlain, full_rank, CALL([&] {
         const QrFactors parts = qr(x[0]);
         return Tensors{matmul(parts.q, matrix_band_part(parts.r, 0, -1)),
                        matmul(parts.r, parts.r, {.transpose_a = true})};
       }()),
       NAIVE(std::vector{x[0], product(flipped(x[0]), x[0])})},
      {"expm", kComplex, small_matrices, CALL(expm(x[0])), NAIVE(exponential_series(x[0]))},
      {"fft", kMoves, lines, CALL(real(fft(x[0], j, i) * std::complex(1.0, 2.0))),
       NAIVE(naive_transform(x[0], i, j, j, -1))},
      {"ifft", kMoves, lines, CALL(real(ifft(x[0], j, i) * std::complex(1.0, 2.0))),
       NAIVE(naive_transform(x[0], i, j, j, 1))},
      {"rfft", kAnyValues, lines, CALL(real(rfft(x[0], j, i) * std::complex(1.0, 2.0))),
       NAIVE(naive_transform(x[0], i, j, (j / 2) + 1, -1))},
      {"irfft", kMoves, lines, CALL(irfft(x[0], j, i)), NAIVE(naive_real_inverse(x[0], i, j))},
      {"fft2", kMoves, planes, CALL(real(fft2(x[0]) * std::complex(1.0, 2.0))),
       NAIVE(naive_plane_transform(x[0], -1))},
      {"ifft2", kMoves, planes, CALL(real(ifft2(x[0]) * std::complex(1.0, 2.0))),
       NAIVE(naive_plane_transform(x[0], 1))},
      {"convolve", kMoves, filters, CALL(convolve(x[0], x[1], static_cast<Convolution>(i))),
       NAIVE(naive_convolution(x[0], x[1], i))},
      {"roll", kMoves, lines, CALL(roll(x[0], j, i)),
       NAIVE(build(x[0].shape(),
                   [&](At at) {
                     const Index n = x[0].extent(i);
                     return x[0][with(at, i, (((at[i] - j) % n) + n) % n)];
                   }))},
      {"diff", kMoves, lines, CALL(diff(x[0], 2, i)),
       NAIVE(build(with(x[0].shape(), i, std::max<Index>(x[0].extent(i) - 2, 0)),
                   [&](At at) {
                     return x[0][at] - (2 * x[0][with(at, i, at[i] + 1)]) +
                            x[0][with(at, i, at[i] + 2)];
                   }))},
      {"cumprod", kMoves, lines, CALL(cumprod(x[0], i)),
       NAIVE(build(x[0].shape(),
                   [&](At at) {
                     double found = 1;
                     each({at[i] + 1}, [&](At k) { found *= x[0][with(at, i, k[0])]; });
                     return found;
                   }))},
      {"sort", kPlain, lines, CALL(sort(x[0], i)),
       NAIVE(build(x[0].shape(),
                   [&](At at) { return x[0][with(at, i, place_of_rank(x[0], at, i))]; }))},
      {"argsort", kPlain, lines, CALL(argsort(x[0], i)),
       NAIVE(build(x[0].shape(), [&](At at) { return place_of_rank(x[0], at, i); }))},
      {"top_k", kPlain, last_lines, CALL(top_k(x[0], j).values),
       NAIVE(
           build(with(x[0].shape(), x[0].rank() - 1, j),
                 [&](At at) {
                   const Index last = at.rank() - 1;
                   return x[0][with(
                       at, last,
                       place_of_rank(x[0], with(at, last, x[0].extent(-1) - 1 - at[last]), last))];
                 }))},
      {"searchsorted", kPlain, table, CALL(searchsorted(floor(x[1]), floor(x[0]), flag)),
       NAIVE(build(x[0].shape(),
                   [&](At at) {
                     return total(x[1].size(), [&](Index k) {
                       return std::floor(x[1][{k}]) < std::floor(x[0][at]) + (flag ? 0.5 : 0);
                     });
                   }))},
      {"interp", kPlain, table, CALL(interp(x[0], x[1], x[2])),
       NAIVE(build(x[0].shape(), [&](At at) { return interpolated(x[0][at], x[1], x[2]); }))},
      {"einsum", kMoves,
       [](Random& r) {
         const auto [b, m, k] = std::array{r.extent(), r.extent(), r.extent()};
         return Arguments{
             .x = {r.values({b, m, k}), r.values({k, 2, k}), r.values({r.coin() ? b : 1, 2})}};
       },
       CALL(einsum("...ij, jkj, ...k -> i...", x[0], x[1], x[2])),
       NAIVE(build({x[0].extent(1), x[0].extent(0)},
                   [&](At at) {
                     return total(2 * x[0].extent(2), [&](Index n) {
                       return x[0][{at[1], at[0], n / 2}] * x[1][{n / 2, n % 2, n / 2}] *
                              x[2][{at[1], n % 2}];
                     });
                   }))},
      {"segment_sum", kMoves,
       [](Random& r) {
         const Shape leading = r.shape(0, 2);
         return Arguments{.x = {r.values(joined(leading, {2})), r.integers(leading, -1, 2)}};
       },
       CALL(segment_sum(x[0], x[1], 3)),
       NAIVE(build({3, 2},
                   [&](At at) {
                     double found = 0;
                     each(x[1].shape(), [&](At k) {
                       found += x[1].whole(k) == at[0] ? x[0][joined(k, {at[1]})] : 0;
                     });
                     return found;
                   }))},
      {"variance", kMoves,
       [](Random& r) {
         const Shape shape = r.full_shape(0, 3);
         return Arguments{.x = {r.values(shape)}, .d = r.axes(shape.rank()), .flag = r.coin()};
       },
       CALL(variance(x[0], d, flag)), NAIVE(naive_variance(x[0], d, flag))},
      {"gather", kMoves,
       [](Random& r) {
         const Index batch = r.extent();
         return Arguments{
             .x = {r.values({batch, r.extent(), 3, 2}), r.integers({batch, r.extent()}, 0, 2)},
             .i = 2,
             .j = 1};
       },
       CALL(gather(x[0], x[1], i, j)),
       NAIVE(build(with(x[0].shape(), 2, x[1].extent(1)),
                   [&](At at) { return x[0][with(at, 2, x[1].whole({at[0], at[2]}))]; }))},
      {"gather_nd", kMoves,
       [](Random& r) {
         const Index batch = r.extent();
         return Arguments{
             .x = {r.values({batch, 2, 2, 3}), r.integers({batch, r.extent(), 2}, 0, 1)}, .j = 1};
       },
       CALL(gather_nd(x[0], x[1], j)),
       NAIVE(build(
           {x[0].extent(0), x[1].extent(1), 3},
           [&](At at) {
             return x[0][{at[0], x[1].whole(with(at, 2, 0)), x[1].whole(with(at, 2, 1)), at[2]}];
           }))},
      {"matrix_diag", kMoves,
       [](Random& r) { return Arguments{.x = {r.values(r.shape(1, 2))}, .i = r.between(-2, 2)}; },
       CALL(matrix_diag(x[0], i)),
       NAIVE(spread(x[0],
                    spliced(x[0].shape(), x[0].rank() - 1, x[0].rank(),
                            Dims::filled(2, x[0].extent(-1) + std::abs(i))),
                    [&](At at) {
                      return spliced(
                          at, at.rank() - 1, at.rank(),
                          {at.back() + std::max<Index>(-i, 0), at.back() + std::max<Index>(i, 0)});
                    }))},
      {"matrix_diag_part", kMoves,
       [](Random& r) {
         return Arguments{.x = {r.values({r.extent(), 3, 4})}, .i = r.between(-2, 3)};
       },
       CALL(matrix_diag_part(x[0], i)),
       NAIVE(build(
           {x[0].extent(0), std::min<Index>({3, 3 + i, 4 - i})},
           [&](At at) {
             return x[0][{at[0], at[1] + std::max<Index>(-i, 0), at[1] + std::max<Index>(i, 0)}];
           }))},
      {"if_positive", kElementwise,
       [](Random& r) {
         const Shape shape = r.shape();
         return Arguments{.x = {r.values(shape), r.values(shape), r.values(shape)}};
       },
       CALL(if_positive(x[0], x[1], x[2])),
       NAIVE(build(x[0].shape(), [&](At at) { return x[0][at] > 0 ? x[1][at] : x[2][at]; }))},
      {"copy", kMoves, lines, CALL(copy(x[0])),
       NAIVE(build(x[0].shape(), [&](At at) { return x[0][at]; }))},
      {"fft_convolve", kMoves, filters, CALL(fft_convolve(x[0], x[1], static_cast<Convolution>(i))),
       NAIVE(naive_convolution(x[0], x[1], i))},
  };
}

}  // namespace xtape::testing
