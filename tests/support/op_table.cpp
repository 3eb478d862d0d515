#include "op_table.hpp"

#include <algorithm>
#include <format>
#include <sstream>

namespace xtape::testing {
namespace {

std::string braced(const Dims& dims) {
  std::string text;
  for (const Index entry : dims) {
    text += std::format("{}{}L", text.empty() ? "" : ", ", entry);
  }
  return "{" + text + "}";
}

}  // namespace

Shape Random::shape(Index lowest_rank, Index highest_rank) {
  Shape result = full_shape(lowest_rank, highest_rank);
  if (shapes_ == Shapes::empty && !result.empty()) {
    result[between(0, result.rank() - 1)] = 0;
  }
  return result;
}

Shape Random::full_shape(Index lowest_rank, Index highest_rank) {
  Shape result;
  for (Index left = shapes_ == Shapes::lowest_rank ? lowest_rank
                                                   : between(lowest_rank, highest_rank);
       left > 0; --left) {
    result.push_back(between(1, 3));
  }
  if (shapes_ == Shapes::wide && !result.empty()) {
    const Index axis = between(0, result.rank() - 1);
    result[axis] = between(17, 37);
  }
  return result;
}

Shape Random::narrowed(const Shape& shape) {
  Shape result = kernels::part(shape, coin() ? 0 : between(0, shape.rank()), shape.rank());
  for (Index& extent : result) {
    extent = between(0, 3) == 0 ? 1 : extent;
  }
  return result;
}

Dims Random::axes(Index rank) {
  Dims chosen;
  for (const Index axis : permutation(rank)) {
    if (between(0, 2) > 0) {
      chosen.push_back(coin() ? axis : axis - rank);
    }
  }
  return chosen;
}

Dims Random::permutation(Index count) {
  Dims order = kernels::iota(count);
  for (Index i = 1; i < count; ++i) {
    std::swap(order[i], order[between(0, i)]);
  }
  return order;
}

Tensor Random::integers(const Shape& shape, Index low, Index high) {
  return cast(floor(values(shape, static_cast<double>(low), static_cast<double>(high + 1))),
              DType::int64);
}

Tensor Random::coordinates(Index count, const Shape& shape) {
  Tensor rows = zeros({count, shape.rank()}, DType::int64);
  for (Index i = 0; i < rows.size(); ++i) {
    rows.at(i / shape.rank(), i % shape.rank()) = between(0, shape[i % shape.rank()] - 1);
  }
  return rows;
}

const std::vector<OpRow>& op_table() {
  static const std::vector<OpRow> kTable = [] {
    std::vector<OpRow> rows = math_rows();
    std::ranges::move(array_rows(), std::back_inserter(rows));
    std::ranges::move(sparse_and_linalg_rows(), std::back_inserter(rows));
    std::ranges::move(numerics_rows(), std::back_inserter(rows));
    std::ranges::move(special_rows(), std::back_inserter(rows));
    return rows;
  }();
  return kTable;
}

std::string code_of(const Tensor& x) {
  if (is_complex(x.dtype())) {
    return "make_complex(" + code_of(real(x)) + ", " + code_of(imag(x)) + ")";
  }
  std::string elements;
  for (const Tensor& element : unpack(reshape(x, {x.size()}))) {
    elements += std::format("{}{}", elements.empty() ? "" : ", ", element.item());
  }
  return std::format("cast(reshape(std::vector<double>{{{}}}, {}), DType::{})", elements,
                     braced(x.shape()), x.dtype() == DType::boolean ? "boolean" : name(x.dtype()));
}

std::string declarations_of(const Arguments& arguments) {
  std::string pairs;
  for (const auto [before, after] : arguments.p) {
    pairs += braced({before, after}) + ", ";
  }
  return std::format("Index i = {}, j = {}; Dims d{}, e{}, f{}; Paddings p{{{}}}; bool flag = {};",
                     arguments.i, arguments.j, braced(arguments.d), braced(arguments.e),
                     braced(arguments.f), pairs, arguments.flag);
}

Tensor strided_copy(const Tensor& x) {
  const Tensor backwards = transpose(reverse(x));
  return reverse(transpose(unpack(pack({backwards, backwards}, -1), -1)[1]));
}

}  // namespace xtape::testing
