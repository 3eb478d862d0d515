#include <xtape/compile.hpp>
#include <xtape/derivatives.hpp>
#include <xtape/detail/linearisation.hpp>
#include <xtape/detail/moves.hpp>
#include <xtape/ops.hpp>

#include "../sparsity/compression.hpp"

// A dense Jacobian takes a sweep for each row or each column. One that is being traced will run
// again, and so is worth a search for less work.
namespace xtape::detail {
namespace {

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

/// The matrix from a few sweeps, if its pattern is thin and the same at each replay.
std::optional<Tensor> by_pattern(Linearisation& linear, Compression::Sweeps sweeps) {
  constexpr Index kLeastGain = 4;
  constexpr Index kLongestThinRow = 32;
  const Tensor& x = linear.sources[0];
  const Tensor& y = linear.targets[0];
  const Index lines = (sweeps == Compression::Sweeps::forward ? x : y).size();
  // The search takes about as long as that many sweeps.
  constexpr Index kFewestLines = 16;
  if (!thread_state.is_tracing() || lines < kFewestLines || linear.largest_size() > lines * lines ||
      linear.has_fallible_ops()) {
    return std::nullopt;
  }
  const std::optional<Pattern> pattern =
      find_lasting_pattern(linear, x.size() * y.size() / kLeastGain, kLongestThinRow);
  if (!pattern) {
    return std::nullopt;
  }
  const Compression plan(*pattern, sweeps);
  if (plan.forward_count + plan.reverse_count > lines / kLeastGain) {
    return std::nullopt;
  }
  const Tensor found = plan.sweep(linear);
  // A sweep of its own may turn an entry outside the pattern to NaN, by zero times infinity.
  if (!isfinite(sum(detached(found)))) {
    return std::nullopt;
  }
  const Tensor offsets = sum(plan.indices * Tensor(std::vector<Index>{x.size(), 1}), -1);
  const Tensor flat = scatter(take(found, {plan.places}), {offsets}, {y.size() * x.size()});
  return reshape(flat, {y.size(), x.size()});
}

/// Whether to sweep for all units of `model` at once. That takes a trace of the sweep, which pays
/// where the arrays are too small to fill a loop.
bool should_sweep_at_once(const Linearisation& linear, const Tensor& model) {
  constexpr Index kFewestUnits = 4;
  constexpr Index kMostElements = Index{1} << 18;
  return thread_state.is_tracing() && model.size() >= kFewestUnits && !linear.has_fallible_ops() &&
         !linear.is_mostly_scalar() && linear.largest_size() <= kMostElements / model.size();
}

/// What `sweep` gives for each unit of `model`, as the rows of a matrix.
Tensor sweep_at_once(const Function& sweep, const Tensor& model) {
  const Index count = model.size();
  const Tensor units = reshape(eye(count, model.dtype()), kernels::joined({count}, model.shape()));
  return reshape(vmap(sweep)(units), {count, -1});
}

Tensor by_rows(Linearisation& linear) {
  if (std::optional<Tensor> matrix = by_pattern(linear, Compression::Sweeps::reverse)) {
    return *std::move(matrix);
  }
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
  if (std::optional<Tensor> matrix = by_pattern(linear, Compression::Sweeps::forward)) {
    return *std::move(matrix);
  }
  const auto column = [&](const Tensor& unit) {
    return linear.push_forward(1, [&](Index) { return std::vector<Tangent>{unit}; })[0];
  };
  const auto unit = [&](Index i) { return std::vector<Tangent>{unit_like(x, i)}; };
  const Tensor columns = should_sweep_at_once(linear, x)
                             ? sweep_at_once(column, x)
                             : as_rows(linear.push_forward(x.size(), unit));
  return cast(transpose(columns), x.dtype());
}

}  // namespace

Tensor jacobian_at(const Function& f, const Tensor& x) {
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
    if (!is_cheap_by_rows) {
      linear.explain_nan(transpose(matrix));
    }
    if (!is_cheap_by_rows || !has_nan(transpose(matrix)) ||
        !linear.storage().collectives().empty()) {
      return reshape(matrix, shape);
    }
  }
  return reshape(by_rows(linear), shape);
}

}  // namespace xtape::detail
