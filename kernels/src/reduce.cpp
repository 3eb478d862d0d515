#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/parallel.hpp>
#include <xtape/kernels/plain_loop.hpp>
#include <xtape/kernels/pool.hpp>
#include <xtape/kernels/reduce.hpp>

#include "walk.hpp"

namespace xtape::kernels {
namespace {

/// The longest series of dependent additions before a sum is split in two, which keeps its
/// rounding error near that of a pairwise sum.
constexpr Index kLongestSeries = 1024;

using Element = std::complex<double>;  // Large enough for any dtype.

template <class T>
T identity_of(Reduction reduction) {
  if (reduction == Reduction::sum || reduction == Reduction::prod) {
    return reduction == Reduction::sum ? T(0) : T(1);
  }
  using Limits = std::numeric_limits<T>;
  if constexpr (std::floating_point<T>) {
    return reduction == Reduction::max ? -Limits::infinity() : Limits::infinity();
  } else {
    return reduction == Reduction::max ? Limits::lowest() : Limits::max();
  }
}

template <class T>
Fold plain_fold(Reduction reduction) {
  constexpr auto kFold = []<class Step>(Step) -> Fold {
    return [](Index count, void* out, const void* input) {
      const T* data = static_cast<const T*>(input);
      *static_cast<T*>(out) = std::accumulate(data + 1, data + count, data[0], Step{});
    };
  };
  if constexpr (!detail::Complex<T>) {
    if (reduction == Reduction::max) {
      return kFold([](T a, T b) { return std::max(a, b); });
    }
    if (reduction == Reduction::min) {
      return kFold([](T a, T b) { return std::min(a, b); });
    }
  }
  return reduction == Reduction::sum ? kFold([](T a, T b) { return plus(a, b); })
                                     : kFold([](T a, T b) { return times(a, b); });
}

/// One reduction in one dtype.
class Reducer {
 public:
  Reducer(Reduction reduction, DType dtype) : reduction_(reduction), size_(item_size(dtype)) {
    constexpr std::array kRows{rules::kRow<rules::kAdd>, rules::kRow<rules::kMul>,
                               rules::kRow<rules::kMaximum>, rules::kRow<rules::kMinimum>};
    const auto index = static_cast<std::size_t>(reduction);
    combine_ = value_loop(kRows[index], dtype);
    fold_ = is_real(dtype) ? real_loops(dtype).folds[index]
                           : visit(dtype, [&]<class T>() { return plain_fold<T>(reduction); });
  }

  /// Reduces a non-empty run to one element.
  void fold(Index count, const std::byte* data, Index stride, void* out) const {
    if (count < kParallelSize) {
      fold_pairwise(count, data, stride, out);
      return;
    }
    const Index pieces = (count + kPieceSize - 1) / kPieceSize;
    PoolVector<std::byte> partial(static_cast<std::size_t>(pieces * size_));
    parallel_for(pieces, kPieceSize, [&](Index first, Index last) {
      for (Index piece = first; piece < last; ++piece) {
        const Index start = piece * kPieceSize;
        fold_pairwise(std::min(kPieceSize, count - start), data + (start * stride), stride,
                      partial.data() + (piece * size_));
      }
    });
    fold_pairwise(pieces, partial.data(), size_, out);
  }

  /// Keeps the reduced axes, with extent 1.
  [[nodiscard]] Array reduce(const Array& x, AxisSet axes) const {
    Array out(x.dtype(), reduced_shape(x.shape(), axes, true));
    visit(x.dtype(),
          [&]<class T>() { std::ranges::fill(out.elements<T>(), identity_of<T>(reduction_)); });
    if (x.size() == 0) {
      return out;
    }
    const Source input = x;
    Walk walk(x.shape(), out, {&input, 1});
    walk.avoid_short_runs();
    const Walk::Axis& run = walk.axis(0);
    const bool folds_runs = run.stride[0] == 0;
    const Index series = x.size() / out.size() / (folds_runs ? run.extent : 1);
    if (series > kLongestSeries) {
      return reduce_halves(x, axes);
    }
    if (folds_runs && series == 1) {
      walk.each(0, walk.count(),
                [&](const Walk::Pointers& at) { fold(run.extent, at[1], run.stride[1], at[0]); });
    } else if (folds_runs) {
      walk.each(0, walk.count(), [&](const Walk::Pointers& at) {
        Element folded;
        fold(run.extent, at[1], run.stride[1], &folded);
        combine(1, at[0], &folded);
      });
    } else {
      walk.each(0, walk.count(), [&](const Walk::Pointers& at) { combine_run(run, at); });
    }
    return out;
  }

 private:
  void combine(Index count, void* total, const void* next) const {
    const std::array<const void*, 2> inputs{total, next};
    combine_(count, total, inputs.data(), 0);
  }

  void combine_run(const Walk::Axis& run, const Walk::Pointers& at) const {
    if (run.stride[0] == size_ && run.stride[1] == size_) {
      combine(run.extent, at[0], at[1]);
      return;
    }
    RunBuffer total;
    RunBuffer next;
    for (Index start = 0; start < run.extent; start += RunBuffer::kElements) {
      const Index count = std::min(RunBuffer::kElements, run.extent - start);
      std::byte* out = at[0] + (start * run.stride[0]);
      copy_run(count, size_, total.bytes.data(), size_, out, run.stride[0]);
      copy_run(count, size_, next.bytes.data(), size_, at[1] + (start * run.stride[1]),
               run.stride[1]);
      combine(count, &total, &next);
      copy_run(count, size_, out, run.stride[0], total.bytes.data(), size_);
    }
  }

  void fold_pairwise(Index count, const std::byte* data, Index stride, void* out) const {
    if (count > (stride == size_ ? 2 * kLongestSeries : RunBuffer::kElements)) {
      const Index half = count / 2;
      Element second;
      fold_pairwise(half, data, stride, out);
      fold_pairwise(count - half, data + (half * stride), stride, &second);
      combine(1, out, &second);
    } else if (stride == size_) {
      fold_(count, out, data);
    } else {
      RunBuffer buffer;
      copy_run(count, size_, buffer.bytes.data(), size_, data, stride);
      fold_(count, out, &buffer);
    }
  }

  /// Splits the outermost of the reduced axes that can be split.
  [[nodiscard]] Array reduce_halves(const Array& x, AxisSet axes) const {
    Index axis = 0;
    while (!axes.contains(axis) || x.shape()[axis] == 1) {
      ++axis;
    }
    const Index extent = x.shape()[axis];
    const auto reduce_part = [&](Index start, Index count) {
      return reduce(slice(x, Window::along(x.shape(), axis, start, count)), axes);
    };
    Array total = reduce_part(0, extent / 2);
    combine(total.size(), total.data(), reduce_part(extent / 2, extent - (extent / 2)).data());
    return total;
  }

  Reduction reduction_;
  Index size_;
  Loop combine_;
  Fold fold_;
};

}  // namespace

Array reduce(Reduction reduction, const Array& x, AxisSet axes, bool keepdims) {
  const Reducer reducer(reduction, x.dtype());
  const Shape shape = reduced_shape(x.shape(), axes, keepdims);
  if (x.is_contiguous() && x.size() > 0 && product(shape, 0, shape.rank()) == 1) {
    Array out(x.dtype(), shape);
    reducer.fold(x.size(), x.data(), item_size(x.dtype()), out.data());
    return out;
  }
  // A broadcast view may have far more elements than could be visited in a lifetime.
  require_memory(static_cast<std::size_t>(x.size() * item_size(x.dtype())));
  return reshape(reducer.reduce(x, axes), shape);
}

double sum_of_all(const Array& x) {
  double total = 0;
  Reducer(Reduction::sum, DType::float64).fold(x.size(), x.data(), sizeof(double), &total);
  return total;
}

Array sum_to(const Array& x, const Shape& shape) {
  const Index lead = x.rank() - shape.rank();
  AxisSet axes;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != (axis < lead ? 1 : shape[axis - lead])) {
      axes.insert(axis);
    }
  }
  return reshape(axes.empty() ? x : reduce(Reduction::sum, x, axes, false), shape);
}

}  // namespace xtape::kernels
