#include "xtape_worker.hpp"

namespace bench {
namespace {

/// Times an op of a square matrix, with its gradient, at a small and a large size.
void add_family(const std::string& name, const xtape::Function& op, Index large = 262'144) {
  add("family_" + name, {64, large}, numbers, [op](Index n) {
    return op_step(op, data({side_of(n), side_of(n)}, 0) + (n * xtape::eye(side_of(n))));
  });
}

}  // namespace

void add_op_families() {
  add_family("functions", [](const Tensor& x) { return sin(log(x)) + sqrt(x); });
  add_family("logic", [](const Tensor& x) { return where(x > 0.5, x, 0.0); });
  add_family("complex", [](const Tensor& x) { return abs(make_complex(x, 1.0)); });
  add_family("reductions", [](const Tensor& x) { return sum(x, 0) + max(x, 1); });
  add_family("softmax", [](const Tensor& x) { return softmax(x); });
  add_family("cumsum", [](const Tensor& x) { return cumsum(x, 1); });
  add_family("matmul", [](const Tensor& x) { return matmul(x, x); });
  add_family("tile", [](const Tensor& x) { return tile(reverse(x), {2, 1}); });
  add_family("mirror_pad", [](const Tensor& x) { return mirror_pad(x, {{2, 2}, {2, 2}}); });
  add_family("blocks",
             [](const Tensor& x) { return space_to_depth(reshape(x, {1, x.shape(0), -1, 4}), 2); });
  add_family("diagonals",
             [](const Tensor& x) { return matrix_band_part(x, 1, 1) + matrix_diag_part(x); });
  add_family("quantize",
             [](const Tensor& x) { return quantize_and_dequantize(check_numerics(x)); });
  add_family("writes", [](Tensor x) {
    for (Index row = 1; row < x.shape(0); ++row) {
      x.at(row) = 0.5 * x(row - 1);
    }
    return x;
  });
  add_family("sparse_matmul", [](const Tensor& x) { return matmul(to_sparse(x), x(0)); });
  add_family("solve", [](const Tensor& x) { return solve(x, x(0)); }, 16'384);
  add_family(
      "factorisations", [](const Tensor& x) { return cholesky(x) + eigh(x).values; }, 16'384);
}

}  // namespace bench
