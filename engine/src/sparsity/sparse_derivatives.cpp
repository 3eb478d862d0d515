#include <mutex>
#include <xtape/detail/linearisation.hpp>
#include <xtape/ops.hpp>
#include <xtape/sparse_derivatives.hpp>

#include "compression.hpp"

namespace xtape {
namespace detail {

struct SparseJacobians::Memory {
  std::mutex mutex;
  std::uint64_t fingerprint = 0;
  std::shared_ptr<const Compression> compression;

  std::shared_ptr<const Compression> of(const Linearisation& f, Index most_entries) {
    const std::uint64_t found = fingerprint_of(f);
    const std::scoped_lock lock(mutex);
    if (!compression || found != fingerprint) {
      const std::optional<Pattern> pattern = find_pattern(f, most_entries);
      compression = pattern ? std::make_shared<Compression>(*pattern) : nullptr;
      fingerprint = found;
    }
    return compression;
  }
};

SparseJacobians::SparseJacobians(Function f)
    : f_(std::move(f)), memory_(std::make_shared<Memory>()) {}

std::optional<SparseTensor> SparseJacobians::at(const Tensor& x, double most_filled) const {
  require_real(x, "sparse_jacobian: x");
  Linearisation linear;
  const Tensor& source = linear.add_source(x);
  {
    const Setting no_checkpoints(linear.storage().needs_every_op, true);
    linear.targets.push_back(f_(source));
  }
  const Tensor& y = linear.targets[0];
  require_real(y, "sparse_jacobian: the result");
  const kernels::OpName name("sparse_jacobian");
  const double most_entries =
      std::min(most_filled * static_cast<double>(x.size()) * static_cast<double>(y.size()), 0x1p56);
  const auto plan = memory_->of(linear, static_cast<Index>(most_entries));
  if (!plan) {
    return std::nullopt;
  }
  SparseTensor matrix = plan->matrix(plan->sweep(linear));
  linear.explain_nan(matrix.values());
  return matrix;
}

}  // namespace detail

detail::SparseFunction sparse_jacobian(Function f) {
  return [jacobians = detail::SparseJacobians(std::move(f))](const Tensor& x) {
    std::optional<SparseTensor> matrix = jacobians.at(x, 1);
    if (!matrix) {
      kernels::fail<ShapeError>("sparse_jacobian: the pattern for x of shape ", x.shape(),
                                " is too large");
    }
    return *matrix;
  };
}

detail::SparseFunction sparse_hessian(Function f) {
  return sparse_jacobian(detail::scalar_gradient(std::move(f), "sparse_hessian"));
}

}  // namespace xtape
