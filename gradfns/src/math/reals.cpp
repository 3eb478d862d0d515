#include <xtape/ops/conversions.hpp>
#include <xtape/ops/joins.hpp>
#include <xtape/ops/layout.hpp>

#include "../checks.hpp"
#include "rule_table.hpp"

// Between `Real`s and tensors.
namespace xtape {
namespace {

/// As float64.
Tensor for_reals(const Tensor& x) {
  detail::require_not_complex(x.dtype(), "the tensor");
  return cast(x, DType::float64);
}

Real as_real(const Tensor& scalar) {
  const detail::Handle& handle = detail::handle_of(scalar);
  return Real(detail::RealParts{.value = handle.as_double, .id = handle.id()});
}

}  // namespace

detail::Handle detail::handle_of_real(const RealParts& x) {
  Handle handle{.as_double = x.value, .tag = x.id & ~RealParts::kShared};
  if (x.is_shared()) {
    TapeStorage* storage = thread_state.recording;
    const Slot slot = slot_of(storage, Tensor(handle));
    if (slot != 0) {
      storage->reserve_entry();
    }
    handle.tag = slot != 0 ? storage->append_flat(slot, x.factor, 0, 0, Entry::kRealRule) : 0;
  }
  return handle;
}

detail::Tag detail::apply_to_reals(std::size_t row, const RealParts& a, const RealParts& b) {
  const OpName name(rule_name(row));
  return handle_of(apply_rule_of_real(row, Tensor(handle_of_real(a)), Tensor(handle_of_real(b))))
      .id();
}

detail::RealParts detail::real_of(const Tensor& x) {
  const OpName name("Real");
  if (x.size() != 1) {
    fail<ShapeError>("needs one element, but the tensor has shape ", x.shape(), "; use reals()");
  }
  return as_real(for_reals(x.rank() == 0 ? x : reshape(x, {}))).parts();
}

std::vector<Real> reals(const Tensor& x) {
  const OpName name("reals");
  const Tensor line = for_reals(x.rank() == 1 ? x : reshape(x, {x.size()}));
  std::vector<Real> elements;
  elements.reserve(static_cast<std::size_t>(line.size()));
  if (detail::thread_state.is_observed()) {
    std::ranges::transform(unpack(line), std::back_inserter(elements), as_real);
  }
  for (Index i = std::ssize(elements); i < line.size(); ++i) {
    elements.push_back(as_real(line(i)));
  }
  return elements;
}

Tensor detail::pack_reals(std::span<const Real> elements) {
  const kernels::PoolVector<Tensor> scalars(elements.begin(), elements.end());
  return scalars.empty() ? Tensor(Array(DType::float64, {0})) : pack(scalars);
}

Tensor detail::pack_reals(std::span<const Real> elements, const Shape& shape) {
  return reshape(pack_reals(elements), shape);
}

Tensor detail::pack_reals(Braces<Braces<Real>> rows) {
  const Shape shape{rows.size(), rows.size() == 0 ? 0 : rows.begin()->size()};
  std::vector<Real> elements;
  for (const Braces<Real>& row : rows) {
    if (std::ssize(row) != shape[1]) {
      fail_ragged(shape, 1, row.size());
    }
    elements.insert(elements.end(), row);
  }
  return pack_reals(elements, shape);
}

}  // namespace xtape
