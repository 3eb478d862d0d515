#include <mutex>
#include <xtape/detail/tie_verification.hpp>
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
  const auto with_every_op = [this](const Tensor& at) {
    if (thread_state.recording == nullptr) {
      return f_(at);
    }
    const Setting no_checkpoints(thread_state.recording->needs_every_op, true);
    return f_(at);
  };
  std::optional<SparseTensor> matrix;
  verified_derivatives(with_every_op, x, [&](Linearisation& linear) {
    const Tensor& y = linear.targets[0];
    require_real(y, "sparse_jacobian: the result");
    const kernels::OpName name("sparse_jacobian");
    const double most_entries = std::min(
        most_filled * static_cast<double>(x.size()) * static_cast<double>(y.size()), 0x1p56);
    const auto plan = memory_->of(linear, static_cast<Index>(most_entries));
    matrix = plan ? std::optional(plan->matrix(plan->sweep(linear))) : std::nullopt;
    Tensor values = matrix ? matrix->values() : Tensor();
    linear.explain_nan(values);
    return values;
  });
  return matrix;
}

}  // namespace detail

detail::SparseFunction detail::sparse_jacobian_of(Function f) {
  return [jacobians = detail::SparseJacobians(std::move(f))](const Tensor& x) {
    std::optional<SparseTensor> matrix = jacobians.at(x, 1);
    if (!matrix) {
      kernels::fail<ShapeError>("sparse_jacobian: the pattern for x of shape ", x.shape(),
                                " is too large");
    }
    return *matrix;
  };
}

}  // namespace xtape
