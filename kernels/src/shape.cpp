#include <algorithm>
#include <ostream>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/shapes.hpp>
#include <xtape/shape.hpp>

namespace xtape {

void Dims::move_to_heap(const Index* values) {
  if (size_ > std::numeric_limits<std::uint32_t>::max() / 2) {
    kernels::fail<ShapeError>("a list of ", size_, " integers is too long");
  }
  const std::uint32_t capacity = 2 * std::max(size_, kLocal);
  auto* heap = new Index[capacity];
  std::copy_n(values, size_, heap);
  if (spilled()) {
    delete[] storage_.heap;
  }
  storage_.heap = heap;
  capacity_ = capacity;
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '[';
  for (Index i = 0; i < dims.rank(); ++i) {
    out << (i == 0 ? "" : ", ") << dims[i];
  }
  return out << ']';
}

namespace kernels {

Index checked_add(Index a, Index b) {
  Index sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail<ShapeError>("the extent ", a, " + ", b, " overflows");
  }
  return sum;
}

Index checked_multiply(Index a, Index b) {
  Index result = 0;
  if (__builtin_mul_overflow(a, b, &result)) {
    fail<ShapeError>("the extent ", a, " * ", b, " overflows");
  }
  return result;
}

Index checked_size(const Shape& shape) {
  if (shape.rank() > kMaxRank) {
    fail<ShapeError>("rank ", shape.rank(), " is too high: the limit is ", kMaxRank);
  }
  Index span = 1;
  bool empty = false;
  for (const Index extent : shape) {
    if (extent < 0) {
      fail<ShapeError>("shape ", shape, " has a negative extent");
    }
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(span, extent, &span) || span > kMaxSize) {
      fail<ShapeError>("shape ", shape, " is too large: the limit is 2^56 elements");
    }
  }
  return empty ? 0 : span;
}

Dims spliced(const Dims& dims, Index first, Index last, const Dims& middle) {
  const Index back = first + middle.rank();
  Dims result = Dims::filled(back + std::max<Index>(dims.rank() - last, 0), 0);
  for (Index i = 0; Index& entry : result) {
    entry = i < first ? dims[i] : i < back ? middle[i - first] : dims[last + i - back];
    ++i;
  }
  return result;
}

Dims iota(Index count) {
  Dims dims;
  for (Index i = 0; i < count; ++i) {
    dims.push_back(i);
  }
  return dims;
}

Dims inverted(const Dims& permutation) {
  Dims inverse = permutation;
  for (Index i = 0; i < permutation.rank(); ++i) {
    inverse[permutation[i]] = i;
  }
  return inverse;
}

Index wrap_axis(Index axis, const Shape& shape, Index added) {
  const Index rank = shape.rank() + added;
  if (axis < -rank || axis >= rank) {
    fail<ShapeError>("axis ", axis, " is out of range for shape ", shape);
  }
  return axis < 0 ? axis + rank : axis;
}

AxisSet::AxisSet(const Dims& axes, const Shape& shape) {
  for (const Index given : axes) {
    const Index axis = wrap_axis(given, shape);
    if (contains(axis)) {
      fail<ShapeError>("axes ", axes, " name axis ", axis, " of shape ", shape, " twice");
    }
    insert(axis);
  }
}

Shape reduced_shape(const Shape& shape, AxisSet axes, bool keepdims) {
  Shape reduced;
  for (Index axis = 0; axis < shape.rank(); ++axis) {
    if (!axes.contains(axis)) {
      reduced.push_back(shape[axis]);
    } else if (keepdims) {
      reduced.push_back(1);
    }
  }
  return reduced;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape common = a.rank() < b.rank() ? b : a;
  const Index lead = common.rank() - shorter.rank();
  for (Index axis = 0; axis < shorter.rank(); ++axis) {
    Index& extent = common[lead + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      fail<ShapeError>("shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return common;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.rank() <= to.rank() &&
         std::equal(from.begin(), from.end(), to.end() - from.rank(),
                    [](Index have, Index want) { return have == 1 || have == want; });
}

Dims unravel(Index offset, const Shape& shape) {
  Dims coordinates = shape;
  for (Index axis = shape.rank() - 1; axis >= 0; --axis) {
    coordinates[axis] = offset % shape[axis];
    offset /= shape[axis];
  }
  return coordinates;
}

}  // namespace kernels
}  // namespace xtape
