#include <algorithm>
#include <xtape/compile.hpp>
#include <xtape/derivatives.hpp>
#include <xtape/detail/linearisation.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops.hpp>

namespace xtape {
namespace {

using kernels::fail;

using detail::Linearisation;
using detail::Tangent;

Tensor unit_like(const Tensor& x, Index element) {
  Tensor unit = zeros({x.size()}, x.dtype());
  unit.at(element) = 1;
  return reshape(unit, x.shape());
}

/// The flattened tensors as the rows of a matrix.
Tensor as_rows(std::vector<Tensor> lines) {
  for (Tensor& line : lines) {
    line = line.rank() == 1 ? std::move(line) : reshape(line, {line.size()});
  }
  return pack(lines);
}

/// Whether to sweep for all units of `model` at once. That takes a trace of the sweep, which pays
/// where this call is itself traced to run again, and its arrays are too small to fill a loop.
bool should_sweep_at_once(const Linearisation& linear, const Tensor& model) {
  constexpr Index kFewestUnits = 4;
  constexpr Index kMostElements = Index{1} << 18;
  return detail::thread_state.is_tracing() && model.size() >= kFewestUnits &&
         !linear.has_fallible_ops() && !linear.is_mostly_scalar() &&
         linear.largest_size() <= kMostElements / model.size();
}

/// What `sweep` gives for each unit of `model`, as the rows of a matrix.
Tensor sweep_at_once(const Function& sweep, const Tensor& model) {
  const Index count = model.size();
  const Tensor units = reshape(eye(count, model.dtype()), kernels::joined({count}, model.shape()));
  return reshape(vmap(sweep)(units), {count, -1});
}

Tensor by_rows(Linearisation& linear) {
  const Tensor& y = linear.targets[0];
  const auto row = [&](const Tensor& unit) { return linear.pull_back({&unit, 1})[0]; };
  if (should_sweep_at_once(linear, y)) {
    return sweep_at_once(row, y);
  }
  std::vector<Tensor> rows;
  rows.reserve(y.size());
  for (Index i = 0; i < y.size(); ++i) {
    rows.push_back(row(unit_like(y, i)));
  }
  return as_rows(std::move(rows));
}

Tensor by_columns(Linearisation& linear) {
  const Tensor& x = linear.sources[0];
  const auto column = [&](const Tensor& unit) {
    return linear.push_forward(1, [&](Index) { return std::vector<Tangent>{unit}; })[0];
  };
  const auto unit = [&](Index i) { return std::vector<Tangent>{unit_like(x, i)}; };
  const Tensor columns = should_sweep_at_once(linear, x)
                             ? sweep_at_once(column, x)
                             : as_rows(linear.push_forward(x.size(), unit));
  return cast(transpose(columns), x.dtype());
}

bool has_nan(const Tensor& x) {
  return static_cast<bool>(isnan(sum(detail::detached(x)))) && static_cast<bool>(any(isnan(x)));
}

}  // namespace

void detail::require_real(const Tensor& x, const char* what) {
  if (!is_real(x.dtype())) {
    fail<TypeError>(what, " must be float32 or float64, but is ", x.dtype());
  }
}

Function detail::scalar_gradient(Function f, const char* caller) {
  return grad([f = std::move(f), caller](const Tensor& x) {
    Tensor y = f(x);
    if (y.size() != 1) {
      fail<ShapeError>(caller, ": the function must give one element, but gives shape ", y.shape());
    }
    return y;
  });
}

void detail::watch_aliases(Tape& tape, std::span<Tensor> arguments) {
  const kernels::OpName name("grad");
  if (std::ranges::none_of(arguments, is_floating, &Tensor::dtype)) {
    fail<TypeError>("no argument is floating; write 3.0 for 3, or cast it");
  }
  for (Tensor& x : arguments) {
    if (is_floating(x.dtype())) {
      x = detail::handle_of(x).id() != 0 ? identity(x) : std::move(x);
      tape.watch(x);
    }
  }
}

Tensor detail::jacobian_at(const Function& f, const Tensor& x) {
  require_real(x, "jacobian: x");
  Linearisation linear;
  const Tensor& y = linear.targets.emplace_back(f(linear.add_source(x)));
  require_real(y, "jacobian: the result");
  const Shape shape = kernels::joined(y.shape(), x.shape());
  // Refuses a matrix that is too large before any sweep is spent on it.
  kernels::require_memory(static_cast<std::size_t>(kernels::checked_size(shape)) * sizeof(double));
  if (x.size() == 0 || y.size() == 0) {
    return zeros(shape, x.dtype());
  }
  // Only scalars take several directions in one pass. A user's op may have no rule for forward
  // mode, and a checkpoint is run again for each column.
  const Index most_rows =
      linear.has_fallible_ops() || !linear.is_mostly_scalar() ? (2 * x.size()) + 2 : x.size() - 1;
  if (y.size() > most_rows) {
    const Tensor matrix = by_columns(linear);
    // An infinite tangent times a zero slope is NaN, where a zero adjoint would have given zero.
    const bool is_cheap_by_rows = y.size() <= (2 * x.size()) + 2;
    if (!has_nan(transpose(matrix)) || !linear.storage().collectives().empty()) {
      return reshape(matrix, shape);
    }
    if (!is_cheap_by_rows) {
      linear.pull_back({});  // An op that has no derivative here says so.
      return reshape(matrix, shape);
    }
  }
  return reshape(by_rows(linear), shape);
}

Function hessian(Function f) { return jacobian(detail::scalar_gradient(std::move(f), "hessian")); }

Tensor vjp(const Function& f, const Tensor& x, const Tensor& g) {
  Tape tape;
  Tensor source = x;
  detail::watch_aliases(tape, {&source, 1});
  return tape.gradient({f(source)}, {source}, {g})[0];
}

Tensor jvp(const Function& f, const Tensor& x, const Tensor& v) {
  if (v.shape() != x.shape()) {
    fail<ShapeError>("jvp: v has shape ", v.shape(), ", but x has ", x.shape());
  }
  if (is_complex(v.dtype()) && !is_complex(x.dtype())) {
    fail<TypeError>("jvp: v is ", v.dtype(), ", but x is ", x.dtype());
  }
  Linearisation linear;
  const Tensor& y = linear.targets.emplace_back(f(linear.add_source(x)));
  if (!is_floating(y.dtype())) {
    fail<TypeError>("jvp: the result is ", y.dtype(), ", which has no derivative");
  }
  Tensor tangent = linear.push_forward(1, [&](Index) { return std::vector<Tangent>{v}; })[0];
  if (linear.has_fallible_ops() && linear.storage().collectives().empty() && has_nan(tangent)) {
    linear.pull_back({});  // An op that has no derivative here says so.
  }
  return tangent;
}

Tensor hvp(const Function& f, const Tensor& x, const Tensor& v) {
  if (v.shape() != x.shape()) {
    fail<ShapeError>("hvp: v has shape ", v.shape(), ", but x has ", x.shape());
  }
  return vjp(detail::scalar_gradient(f, "hvp"), x, v);
}

}  // namespace xtape
