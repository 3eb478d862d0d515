#include "reference.hpp"

namespace xtape::testing {
namespace {

/// These ops only move and add elements.
auto one_tensor(Index lowest_rank = 0, Index highest_rank = 3) {
  return [=](Random& r) { return Arguments{.x = {r.values(r.shape(lowest_rank, highest_rank))}}; };
}

/// A tensor with the axis `i`, of which there may be `added` more than it has.
auto with_axis(Index added) {
  return [=](Random& r) {
    const Shape shape = r.shape(1 - added, 3);
    return Arguments{.x = {r.values(shape), r.values(shape)}, .i = r.axis(shape.rank() + added)};
  };
}

Index wrapped(Index axis, Index rank) { return axis < 0 ? axis + rank : axis; }

/// Applies `f(axis, entry)` to each entry.
Dims each_axis(Dims dims, const std::function<Index(Index, Index)>& f) {
  for (Index axis = 0; axis < dims.rank(); ++axis) {
    dims[axis] = f(axis, dims[axis]);
  }
  return dims;
}

/// A window of `x[0]` from `d` to `e` in steps of `f`, and in `x[1]` values for it.
Arguments window(Random& r) {
  const Shape shape = r.shape(1, 3);
  Arguments a{.x = {r.values(shape)}};
  Shape counts;
  for (const Index extent : shape) {
    const Index step = r.pick(std::array{1, 1, 2, -1, -2});
    const Index first = extent == 0 ? 0 : r.between(0, extent - 1);
    counts.push_back(
        extent == 0 ? 0
                    : r.between(1, ((step > 0 ? extent - 1 - first : first) / std::abs(step)) + 1));
    const Index stop = first + (counts.back() * step);
    a.d.push_back(r.coin() ? first : first - extent);
    a.e.push_back(stop < 0 ? -extent - 1 : stop);
    a.f.push_back(step);
  }
  a.x.push_back(r.values(counts));
  return a;
}

Dims in_window(const Naive& whole, const Dims& begin, const Dims& steps, At at) {
  return each_axis(
      at, [&](Index k, Index v) { return wrapped(begin[k], whole.extent(k)) + (v * steps[k]); });
}

/// `x[0]`, coordinates into its leading axes in `x[1]`, and updates in `x[2]`.
Arguments indexed(Random& r) {
  const Shape leading = r.full_shape(1, 2);
  const Shape rest = r.shape(0, 1);
  const Index count = r.extent();
  return {.x = {r.values(joined(leading, rest)), r.coordinates(count, leading),
                r.values(joined({count}, rest))},
          .d = joined(leading, rest)};
}

Dims at_index(const Naive& indices, At at) {
  return joined(each_axis(Dims::filled(indices.extent(1), 0),
                          [&](Index k, Index) { return indices.whole({at[0], k}); }),
                part(at, 1, at.rank()));
}

Naive written(Naive x, const Naive& values, bool adds, const std::function<Dims(At)>& place) {
  each(values.shape(), [&](At at) { x[place(at)] = values[at] + (adds ? x[place(at)] : 0); });
  return x;
}

Shape padded(const Shape& shape, const Paddings& p, Index direction = 1) {
  return each_axis(shape, [&](Index k, Index extent) {
    return extent + (direction * (p[k].before + p[k].after));
  });
}

/// `x[0]` with paddings that its mirror images can fill, `x[1]` in the padded shape, and a fill.
Arguments borders(Random& r) {
  const Shape shape = r.shape();
  Arguments a{.x = {r.values(shape)}, .flag = r.coin()};
  for (const Index extent : shape) {
    const Index limit = std::clamp<Index>(extent - (a.flag ? 1 : 0), 0, shape.rank() < 3 ? 3 : 1);
    a.p.push_back({r.between(0, limit), r.between(0, limit)});
  }
  a.x.insert(a.x.end(), {r.values(padded(shape, a.p)), r.values({})});
  return a;
}

Dims mirrored(const Shape& shape, const Paddings& p, bool reflects, At at) {
  return each_axis(at, [&](Index k, Index v) {
    const Index inside = v - p[k].before;
    const Index repeat = reflects ? 0 : 1;
    return inside < 0 ? -inside - repeat : std::min(inside, (2 * shape[k]) - 2 + repeat - inside);
  });
}

/// An image in `x[0]`, and in `x[1]` its blocks `d` in the batch, after the paddings `p`.
auto image(bool is_square) {
  return [=](Random& r) {
    Arguments a{.x = {}, .i = r.between(1, 2)};
    a.d = is_square ? Dims{a.i, a.i} : r.full_shape(1, 2);
    Shape space{r.between(1, 2)};
    Shape batched{space[0] * kernels::checked_size(a.d)};
    for (const Index block : a.d) {
      batched.push_back(r.between(1, 2));
      a.p.push_back({r.between(0, block - 1), 0});
      space.push_back((batched.back() * block) - a.p.back().before);
    }
    const Shape rest = r.shape(is_square ? 1 : 0, 1);
    a.x = {r.values(joined(space, rest)), r.values(joined(batched, rest))};
    return a;
  };
}

Dims in_batch(const Naive& space, const Dims& block, const Paddings& p, Dims at) {
  Index within = 0;
  for (Index k = 0; k < block.rank(); ++k) {
    const Index position = at[k + 1] + p[k].before;
    within = (within * block[k]) + (position % block[k]);
    at[k + 1] = position / block[k];
  }
  return with(at, 0, (within * space.extent(0)) + at[0]);
}

Arguments deep_image(Random& r) {
  const Index block = r.between(1, 2);
  const Shape s{r.extent(), r.between(1, 2), r.between(1, 2), r.between(1, 2)};
  return {.x = {r.values({s[0], s[1] * block, s[2] * block, s[3]}),
                r.values({s[0], s[1], s[2], s[3] * block * block})},
          .i = block};
}

Dims in_depth(const Naive& space, Index block, At at) {
  return {at[0], at[1] / block, at[2] / block,
          ((((at[1] % block) * block) + (at[2] % block)) * space.extent(3)) + at[3]};
}

std::vector<Naive> pieces(const Naive& x, Index axis, const Dims& sizes, bool drops_axis) {
  std::vector<Naive> list;
  Index start = 0;
  for (const Index size : sizes) {
    const Naive piece = build(with(x.shape(), axis, size),
                              [&](At at) { return x[with(at, axis, at[axis] + start)]; });
    list.push_back(drops_axis ? reshaped(piece, spliced(x.shape(), axis, axis + 1, {})) : piece);
    start += size;
  }
  return list;
}

Naive vector_of(const Dims& dims) {
  return build({dims.rank()}, [&](At at) { return static_cast<double>(dims[at[0]]); });
}

/// With 3 bits in the range from -4 to 3, the levels are the whole numbers.
Naive rounded(const Naive& x) {
  return build(x.shape(), [&](At at) { return std::nearbyint(std::clamp(x[at], -4.0, 3.0)); });
}

Arguments levels(Random& r) { return {.x = {r.values(r.shape(), -5, 5), -4.0, 3.0, 3}, .i = 3}; }

Arguments two_shapes(Random& r) {
  const Shape shape = r.full_shape(1, 3);
  return {.x = {}, .i = r.axis(shape.rank()), .d = shape, .e = joined({1}, shape)};
}

}  // namespace

#define SAME_VALUE(name, traits) {#name, traits, one_tensor(), CALL(name(x[0])), NAIVE(x[0])}

std::vector<OpRow> array_rows() {
  return {
      SAME_VALUE(identity, kMoves),
      SAME_VALUE(ref_identity, kMoves),
      SAME_VALUE(check_numerics, kMoves),
      SAME_VALUE(stop_gradient, kMoves),
      SAME_VALUE(constant, kMoves),
      {"reshape", kMoves,
       [](Random& r) {
         const Shape shape = r.shape();
         return Arguments{.x = {r.values(shape)}, .d = each_axis(r.permutation(shape.rank()), [&](Index, Index k) { return shape[k]; })};
       },
       CALL(reshape(x[0], d)), NAIVE(reshaped(x[0], d))},
      {"expand_dims", kMoves, with_axis(1), CALL(expand_dims(x[0], i)),
       NAIVE(reshaped(x[0], spliced(x[0].shape(), wrapped(i, x[0].rank() + 1), wrapped(i, x[0].rank() + 1), {1})))},
      {"squeeze", kMoves, [](Random& r) { return Arguments{.x = {r.values(joined(r.shape(), {1}))}, .d = {-1}}; },
       CALL(squeeze(x[0], d)), NAIVE(reshaped(x[0], part(x[0].shape(), 0, x[0].rank() - 1)))},
      {"transpose", kMoves,
       [](Random& r) {
         const Shape shape = r.shape();
         return Arguments{.x = {r.values(shape)}, .d = r.permutation(shape.rank())};
       },
       CALL(transpose(x[0], d)),
       NAIVE(spread(x[0], each_axis(d, [&](Index, Index k) { return x[0].extent(k); }), [&](At at) { return each_axis(d, [&](Index, Index k) { return at[k]; }); }))},
      {"reverse", kMoves, with_axis(0), CALL(reverse(x[0], i)),
       NAIVE(build(x[0].shape(), [&](At at) { return x[0][with(at, x[0].wrap(i), x[0].extent(i) - 1 - at[x[0].wrap(i)])]; }))},
      {"reverse_sequence", kMoves,
       [](Random& r) {
         const Shape shape = r.shape(2, 3);
         const Dims order = r.permutation(shape.rank());
         return Arguments{.x = {r.values(shape), r.integers({shape[order[1]]}, 0, shape[order[0]])}, .i = order[0], .j = order[1]};
       },
       CALL(reverse_sequence(x[0], x[1], i, j)),
       NAIVE(build(x[0].shape(), [&](At at) { return at[i] < x[1].whole({at[j]}) ? x[0][with(at, i, x[1].whole({at[j]}) - 1 - at[i])] : x[0][at]; }))},
      {"broadcast_to", kMoves,
       [](Random& r) {
         const Shape shape = r.shape();
         return Arguments{.x = {r.values(r.narrowed(shape))}, .d = shape};
       },
       CALL(broadcast_to(x[0], d)), NAIVE(build(d, [&](At at) { return x[0][at]; }))},
      {"tile", kMoves,
       [](Random& r) {
         const Shape shape = r.shape(0, 2);
         return Arguments{.x = {r.values(shape)}, .d = r.shape(shape.rank(), shape.rank())};
       },
       CALL(tile(x[0], d)),
       NAIVE(build(each_axis(d, [&](Index k, Index n) { return n * x[0].extent(k); }), [&](At at) { return x[0][each_axis(at, [&](Index k, Index v) { return v % x[0].extent(k); })]; }))},

      {"pack", kMoves, with_axis(1), CALL(pack(x, i)), NAIVE([&] {
         const Index axis = wrapped(i, x[0].rank() + 1);
         return build(spliced(x[0].shape(), axis, axis, {2}), [&](At at) { return x[at[axis]][spliced(at, axis, axis + 1, {})]; });
       }())},
      {"concat", kMoves, with_axis(0), CALL(concat(x, i)), NAIVE([&] {
         const Index axis = x[0].wrap(i);
         const Index n = x[0].extent(i);
         return build(with(x[0].shape(), axis, 2 * n), [&](At at) { return x[at[axis] / n][with(at, axis, at[axis] % n)]; });
       }())},
      {"unpack", kMoves, with_axis(0), CALL(unpack(x[0], i)), NAIVE(pieces(x[0], x[0].wrap(i), Dims::filled(x[0].extent(i), 1), true))},
      {"split", kMoves,
       [](Random& r) {
         Arguments a = with_axis(0)(r);
         a.d = {r.between(0, a.x[0].shape(a.i)), -1};
         return a;
       },
       CALL(split(x[0], d, i)), NAIVE(pieces(x[0], x[0].wrap(i), {d[0], x[0].extent(i) - d[0]}, false))},
      {"split", kMoves,
       [](Random& r) {
         const Shape rest = r.shape(0, 2);
         return Arguments{.x = {r.values(joined({2 * r.extent()}, rest))}, .j = 2};
       },
       CALL(split(x[0], j, i)), NAIVE(pieces(x[0], 0, Dims::filled(2, x[0].extent(0) / 2), false))},

      {"slice", kMoves,
       [](Random& r) {
         const Shape shape = r.shape();
         const Dims begin = each_axis(shape, [&](Index, Index n) { return r.between(0, n / 2); });
         return Arguments{.x = {r.values(shape)}, .d = begin, .e = each_axis(shape, [&](Index k, Index n) { return std::min(n - begin[k], r.between(1, 3)); })};
       },
       CALL(slice(x[0], d, e)), NAIVE(build(e, [&](At at) { return x[0][in_window(x[0], d, Dims::filled(d.rank(), 1), at)]; }))},
      {"strided_slice", kMoves, window, CALL(strided_slice(x[0], d, e, f)), NAIVE(build(x[1].shape(), [&](At at) { return x[0][in_window(x[0], d, f, at)]; }))},
      {"strided_slice_grad", kMoves, window, CALL(strided_slice_grad(x[1], x[0].shape(), {d, e, f})),
       NAIVE(spread(x[1], x[0].shape(), [&](At at) { return in_window(x[0], d, f, at); }))},
      {"strided_slice_update", kMoves, window, CALL(strided_slice_update(x[0], {d, e, f}, x[1])),
       NAIVE(written(x[0], x[1], false, [&](At at) { return in_window(x[0], d, f, at); }))},
      {"strided_slice_add", kMoves,
       [](Random& r) {
         const Shape row = r.shape(0, 2);
         return Arguments{.x = {r.values(joined({3}, row)), r.values(row)}, .i = r.axis(3)};
       },
       CALL([&] {
         Tensor y = x[0];
         y.at(i) += x[1];
         return y;
       }()),
       NAIVE(written(x[0], x[1], true, [&](At at) { return joined({wrapped(i, 3)}, at); }))},

      {"gather", kMoves,
       [](Random& r) {
         const Shape shape = r.full_shape(1, 3);
         const Index axis = r.between(0, shape.rank() - 1);
         return Arguments{.x = {r.values(shape), r.integers(r.shape(0, 2), -shape[axis], shape[axis] - 1)}, .i = axis};
       },
       CALL(gather(x[0], x[1], i)), NAIVE(build(spliced(x[0].shape(), i, i + 1, x[1].shape()), [&](At at) {
         return x[0][spliced(at, i, i + x[1].rank(), {wrapped(x[1].whole(part(at, i, i + x[1].rank())), x[0].extent(i))})];
       }))},
      {"gather_nd", kMoves, indexed, CALL(gather_nd(x[0], x[1])), NAIVE(build(x[2].shape(), [&](At at) { return x[0][at_index(x[1], at)]; }))},
      {"scatter_nd", kMoves, indexed, CALL(scatter_nd(x[1], x[2], d)), NAIVE(spread(x[2], d, [&](At at) { return at_index(x[1], at); }))},
      {"scatter_nd_add", kMoves, indexed, CALL(scatter_nd_add(x[0], x[1], x[2])), NAIVE(written(x[0], x[2], true, [&](At at) { return at_index(x[1], at); }))},
      {"scatter_nd_update", kMoves, indexed, CALL(scatter_nd_update(x[0], x[1], x[2])), NAIVE(written(x[0], x[2], false, [&](At at) { return at_index(x[1], at); }))},

      {"pad", kMoves, borders, CALL(pad(x[0], p, x[2])),
       NAIVE(written(build(x[1].shape(), [&](At) { return x[2][{}]; }), x[0], false, [&](At at) { return each_axis(at, [&](Index k, Index v) { return v + p[k].before; }); }))},
      {"mirror_pad", kMoves, borders, CALL(mirror_pad(x[0], p, flag ? Mirror::reflect : Mirror::symmetric)),
       NAIVE(build(x[1].shape(), [&](At at) { return x[0][mirrored(x[0].shape(), p, flag, at)]; }))},
      {"mirror_pad_grad", kMoves, borders, CALL(mirror_pad_grad(x[1], p, flag ? Mirror::reflect : Mirror::symmetric)),
       NAIVE(spread(x[1], x[0].shape(), [&](At at) { return mirrored(x[0].shape(), p, flag, at); }))},

      {"space_to_batch", kMoves, image(true), CALL(space_to_batch(x[0], i, p)), NAIVE(spread(x[0], x[1].shape(), [&](At at) { return in_batch(x[0], d, p, at); }))},
      {"batch_to_space", kMoves, image(true), CALL(batch_to_space(x[1], i, p)), NAIVE(build(x[0].shape(), [&](At at) { return x[1][in_batch(x[0], d, p, at)]; }))},
      {"space_to_batch_nd", kMoves, image(false), CALL(space_to_batch_nd(x[0], d, p)), NAIVE(spread(x[0], x[1].shape(), [&](At at) { return in_batch(x[0], d, p, at); }))},
      {"batch_to_space_nd", kMoves, image(false), CALL(batch_to_space_nd(x[1], d, p)), NAIVE(build(x[0].shape(), [&](At at) { return x[1][in_batch(x[0], d, p, at)]; }))},
      {"space_to_depth", kMoves, deep_image, CALL(space_to_depth(x[0], i)), NAIVE(spread(x[0], x[1].shape(), [&](At at) { return in_depth(x[0], i, at); }))},
      {"depth_to_space", kMoves, deep_image, CALL(depth_to_space(x[1], i)), NAIVE(build(x[0].shape(), [&](At at) { return x[1][in_depth(x[0], i, at)]; }))},

      {"diag", kMoves, one_tensor(1, 2), CALL(diag(x[0])), NAIVE(spread(x[0], joined(x[0].shape(), x[0].shape()), [](At at) { return joined(at, at); }))},
      {"diag_part", kMoves,
       [](Random& r) {
         const Shape half = r.shape(1, 2);
         return Arguments{.x = {r.values(joined(half, half))}, .d = half};
       },
       CALL(diag_part(x[0])), NAIVE(build(d, [&](At at) { return x[0][joined(at, at)]; }))},
      {"matrix_diag", kMoves, one_tensor(1, 2), CALL(matrix_diag(x[0])),
       NAIVE(spread(x[0], joined(x[0].shape(), {x[0].extent(-1)}), [](At at) { return joined(at, {at.back()}); }))},
      {"matrix_diag_part", kMoves, one_tensor(2, 3), CALL(matrix_diag_part(x[0])),
       NAIVE(build(joined(part(x[0].shape(), 0, x[0].rank() - 2), {std::min(x[0].extent(-2), x[0].extent(-1))}), [&](At at) { return x[0][joined(at, {at.back()})]; }))},
      {"trace", kMoves, one_tensor(2, 3), CALL(trace(x[0])), NAIVE(build(part(x[0].shape(), 0, x[0].rank() - 2), [&](At at) {
         return total(std::min(x[0].extent(-2), x[0].extent(-1)), [&](Index k) { return x[0][joined(at, {k, k})]; });
       }))},
      {"matrix_band_part", kMoves,
       [](Random& r) {
         const Tensor x = r.values(r.shape(2, 3));
         return Arguments{.x = {x}, .i = r.between(-1, x.shape(-2)), .j = r.between(-1, x.shape(-1))};
       },
       CALL(matrix_band_part(x[0], i, j)), NAIVE(build(x[0].shape(), [&](At at) {
         const Index below = at[at.rank() - 2] - at.back();
         return (i < 0 || below <= i) && (j < 0 || -below <= j) ? x[0][at] : 0;
       }))},

      {"quantize_and_dequantize", kStraightThrough, levels,
       CALL(quantize_and_dequantize(x[0], {.num_bits = i, .range_given = true, .input_min = -4, .input_max = 3})), NAIVE(rounded(x[0]))},
      {"quantize_and_dequantize_v2", kStraightThrough, levels, CALL(quantize_and_dequantize_v2(x[0], x[1], x[2], {.num_bits = i, .range_given = true})), NAIVE(rounded(x[0]))},
      {"quantize_and_dequantize_v3", kStraightThrough, levels, CALL(quantize_and_dequantize_v3(x[0], x[1], x[2], x[3])), NAIVE(rounded(x[0]))},

      {"zeros_like", kMoves, one_tensor(), CALL(zeros_like(x[0])), NAIVE(Naive(x[0].shape()))},
      {"ones_like", kMoves, one_tensor(), CALL(ones_like(x[0])), NAIVE(build(x[0].shape(), [](At) { return 1; }))},
      {"shape", kMoves, one_tensor(), CALL(shape(x[0])), NAIVE(vector_of(x[0].shape()))},
      {"shape_n", kMoves, window, CALL(shape_n(x)), NAIVE(std::vector{vector_of(x[0].shape()), vector_of(x[1].shape())})},
      {"rank", kMoves, one_tensor(), CALL(rank(x[0])), NAIVE(Naive(static_cast<double>(x[0].rank())))},
      {"size", kMoves, one_tensor(), CALL(size(x[0])), NAIVE(Naive(static_cast<double>(x[0].size())))},
      {"concat_offset", kPlain, two_shapes, CALL(Tensor(concat_offset({d, d, d}, i)[2][i < 0 ? d.rank() + i : i])), NAIVE(Naive(2.0 * static_cast<double>(d[wrapped(i, d.rank())])))},
      {"broadcast_gradient_args", kPlain, two_shapes, CALL(Tensor(broadcast_gradient_args(d, e).first.rank())), NAIVE(Naive(1.0 + static_cast<double>(std::ranges::count(d, 1))))},
      {"invert_permutation", kPlain,
       [](Random& r) {
         const Dims order = r.permutation(2 * r.extent());
         return Arguments{.x = {std::vector<Index>(order.begin(), order.end())}};
       },
       CALL(invert_permutation(x[0])), NAIVE(spread(vector_of(kernels::iota(x[0].size())), x[0].shape(), [&](At at) { return Dims{x[0].whole(at)}; }))},
      {"one_hot", kPlain, [](Random& r) { return Arguments{.x = {r.integers(r.shape(), -1, 3)}, .i = r.extent()}; }, CALL(one_hot(x[0], i, 1.0, 0.0, j)),
       NAIVE(build(joined({i}, x[0].shape()), [&](At at) { return x[0].whole(part(at, 1, at.rank())) == at[0] ? 1 : 0; }))},
      {"unique", kPlain, [](Random& r) { return Arguments{.x = {r.integers({2 * r.extent()}, 0, 3)}}; }, CALL(unique(x[0]).values), NAIVE([&] {
         Dims seen;
         each(x[0].shape(), [&](At at) { seen.append(std::ranges::count(seen, x[0].whole(at)) == 0 ? Dims{x[0].whole(at)} : Dims()); });
         return vector_of(seen);
       }())},
  };
}

}  // namespace xtape::testing
