#include "code.hpp"

#include <xtape/detail/linearisation.hpp>
#include <xtape/ops.hpp>
#include <xtape/scan.hpp>

#include "stepper.hpp"

namespace xtape::detail {
namespace {

std::vector<Tensor> end_and_error(const OnLists& f, const Tensor& times, const Tensor& y,
                                  std::span<const Tensor> captures) {
  const auto [end, error] = explicit_step_and_error(system_of(f, captures), times(0), y, times(1));
  return {end, error};
}

std::vector<Tensor> with_tangents(const OnLists& f, std::span<const Tensor> x) {
  Linearisation linear;
  const Tensor y = linear.add_source(x[1]);
  std::vector<Tangent> seeds{x[2]};
  std::vector<Tensor> captures(x.begin() + 3, x.end());
  for (Index i = 2; Tensor& each : captures) {
    if (is_floating(each.dtype())) {
      seeds.emplace_back(cast(x[0](i) * random_uniform(each.shape(), i, 1, 2), each.dtype()));
      each = linear.add_source(each);
    }
    ++i;
  }
  std::vector<Tensor> all = linear.targets = end_and_error(f, x[0], y, captures);
  std::ranges::move(linear.push_forward(1, [&](Index) { return seeds; }), std::back_inserter(all));
  return all;
}

std::vector<Tensor> all_steps(const OdeSystem& system, const Tensor& plan, const Tensor& start) {
  const auto step = [&](const Tensor& y, const Tensor& row) {
    const Tensor end = explicit_step(system, row(0), y, row(1));
    return std::pair(where(row(2) > 0, end, y), end);
  };
  auto [last, ends] = scan(step, start, stop_gradient(plan));
  return {last, ends};
}

}  // namespace

OdeSystem system_of(const OnLists& f, std::span<const Tensor> captures) {
  OdeSystem system;
  system.of_tensors = [f, last = std::vector(captures.begin(), captures.end())](const Tensor& t,
                                                                                const Tensor& y) {
    std::vector all{t, y};
    all.insert(all.end(), last.begin(), last.end());
    return f(all)[0];
  };
  return system;
}

OdeCode::OdeCode(const void* identity, const OnLists& f)
    : slope(f, CompiledBase::Kind::pure_and_unchecked),
      steps(
          [f](const std::vector<Tensor>& x) {
            return all_steps(system_of(f, std::span(x).subspan(2)), x[0], x[1]);
          },
          CompiledBase::Kind::pure_and_unchecked),
      identity_(identity),
      f_(f) {}

std::shared_ptr<const OdeCode> OdeCode::of(ClosedFunction f, std::vector<Tensor>& captures) {
  constexpr std::size_t kMostKept = 8;
  static std::mutex mutex;
  static auto& kept =
      *new std::vector<std::shared_ptr<const OdeCode>>;  // It outlives every thread's pool.
  const void* const identity = f.share_program();
  captures = f.take_captures();
  const std::scoped_lock lock(mutex);
  auto found = std::ranges::find(kept, identity, &OdeCode::identity_);
  if (found == kept.end()) {
    kept.resize(std::min(kept.size(), kMostKept - 1));
    found = kept.insert(
        kept.end(), std::make_shared<const OdeCode>(identity, [f](const std::vector<Tensor>& all) {
          const AcceptTies none_at_the_start;
          return f.call(all);
        }));
  }
  std::rotate(kept.begin(), found, found + 1);
  return kept.front();
}

const Repeatable& OdeCode::attempt(bool with_tangent, std::span<const Tensor> arguments) const {
  const std::size_t k = with_tangent ? 1 : 0;
  std::call_once(once_[k], [&] {
    const auto step = [&](std::span<const Tensor> x) {
      return with_tangent ? with_tangents(f_, x) : end_and_error(f_, x[0], x[1], x.subspan(2));
    };
    attempts_[k] = std::make_unique<const Repeatable>(step, arguments);
  });
  return *attempts_[k];
}

}  // namespace xtape::detail
