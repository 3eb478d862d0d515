#include "trace.hpp"

#include <map>
#include <xtape/detail/apply.hpp>
#include <xtape/detail/observer.hpp>
#include <xtape/detail/scope.hpp>

namespace xtape::detail {
namespace {

/// The variables of ids, which come in a few long runs.
class VariablesById {
 public:
  [[nodiscard]] Variable find(Tag id) {
    const Page* page = id != 0 ? page_of(id, false) : nullptr;
    return page != nullptr ? (*page)[(id / kIdStep) % kPageSize] - 1 : kNoVariable;
  }
  void set(Tag id, Variable v) { (*page_of(id, true))[(id / kIdStep) % kPageSize] = v + 1; }

 private:
  static constexpr std::size_t kPageSize = 256;
  using Page = std::array<Variable, kPageSize>;

  Page* page_of(Tag id, bool creates) {
    const Tag number = id / kIdStep / kPageSize;
    auto& [recent_number, recent] = recent_[number % recent_.size()];
    if (recent == nullptr || recent_number != number) {
      const auto found = creates ? pages_.try_emplace(number).first : pages_.find(number);
      recent_number = number;
      recent = found != pages_.end() ? &found->second : nullptr;
    }
    return recent;
  }

  std::unordered_map<Tag, Page> pages_;
  std::array<std::pair<Tag, Page*>, 16> recent_{};
};

/// Ids that no tape has had or will have.
class SpareIds {
 public:
  Tag next() {
    if (next_ == end_) {
      constexpr Tag kBlock = 4096;
      next_ = open_lane();
      end_ = next_ + (kBlock * kIdStep);
      close_lane(end_);
    }
    return std::exchange(next_, next_ + kIdStep);
  }

 private:
  Tag next_ = 0;
  Tag end_ = 0;
};

class ProgramTracer final : public Tracer {
 public:
  ProgramTracer(Trace& trace, std::optional<std::size_t> guard_to_locate)
      : trace_(trace), program_(*trace.program), guard_to_locate_(guard_to_locate) {}

  /// Gives `x` a new variable, and an id if it has none.
  Variable define(Tensor& x) {
    Handle& handle = handle_of(x);
    if (handle.id() == 0) {
      handle.set_id(spare_ids_.next());
    }
    const Variable v = program_.add_variable(x);
    variables_.set(handle.id(), v);
    return v;
  }

  Variable variable_or_constant(const Tensor& x) {
    const Variable v = variables_.find(handle_of(x).id());
    return v != kNoVariable ? v : constant(x);
  }

 private:
  Record* run(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
              Results& results) override {
    program_.is_replayable = program_.is_replayable && op.policy != SweepPolicy::collective;
    each_observer([&](const Observer& observer) {
      program_.is_replayable = program_.is_replayable && !observer.needs_inputs();
    });
    if (std::ranges::all_of(inputs, [&](const Operand& x) {
          return variables_.find(handle_of(*x).id()) == kNoVariable;
        })) {
      return pass_on(op, primitive, inputs, results);
    }
    // A constant is kept first, so that the op cannot overwrite it.
    kernels::PoolVector<Variable> read(inputs.size());
    std::ranges::transform(inputs, read.begin(),
                           [&](const Operand& x) { return variable_or_constant(*x); });
    Record* record = pass_on(op, primitive, inputs, results);
    const std::span<Tensor> outputs = results.all();
    const bool are_saved =
        record != nullptr && (primitive.reads(tracked_inputs(*record)) & kOutputs) != 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      define(outputs[i]);
      if (are_saved) {
        handle_of(record->saved[inputs.size() + i]).set_id(handle_of(outputs[i]).id());
      }
    }
    const SweepPolicy policy = is_paused() ? SweepPolicy::none : op.policy;
    program_.has_attached_rules |=
        policy != SweepPolicy::none && primitive.arity(inputs.size()) != inputs.size();
    program_.add_call(
        {thread_state.composition != nullptr ? thread_state.composition : op.name, policy},
        primitive, read, outputs.size());
    return record;
  }

  void note_read(const Tensor& x) override {
    const Variable v = variables_.find(handle_of(x).id());
    if (v == kNoVariable || v == last_guarded_) {
      return;
    }
    last_guarded_ = v;
    if (guard_count_++ == guard_to_locate_) {
      trace_.site.emplace();
    }
    Tensor value = x;
    handle_of(value).set_id(0);
    program_.add_guard(v, constant(value));
  }

  void note_alias(Tag known, Tag alias) override {
    if (const Variable v = variables_.find(known); v != kNoVariable) {
      variables_.set(alias, v);
    }
  }

  static unsigned tracked_inputs(const Record& record) {
    unsigned tracked = 0;
    for (std::size_t i = 0; i < record.inputs.size(); ++i) {
      tracked |= record.inputs[i] != 0 ? input_bit(i) : 0;
    }
    return tracked;
  }

  /// Whether the traced function has itself paused the tapes that are around it.
  [[nodiscard]] bool is_paused() const {
    for (const Scope* scope = thread_state.innermost_scope;
         scope != nullptr && scope != outer_scope_; scope = scope->outer()) {
      if (scope->kind() == Scope::Kind::pause) {
        return true;
      }
    }
    return false;
  }

  Variable constant(const Tensor& x) {
    const Handle& handle = handle_of(x);
    const std::uint64_t bits =
        handle.kind() == kInlineFloat     ? std::bit_cast<std::uint32_t>(handle.as_float)
        : handle.kind() == kInlineInteger ? static_cast<std::uint32_t>(handle.as_integer.value)
                                          : std::bit_cast<std::array<std::uint64_t, 2>>(handle)[0];
    const auto [place, is_new] = constants_.try_emplace({bits, handle.tag, x.dtype()});
    if (is_new) {
      place->second = program_.add_variable(x);
      program_.constants.emplace(place->second, x);
    }
    return place->second;
  }

  Trace& trace_;
  Program& program_;
  std::optional<std::size_t> guard_to_locate_;
  std::size_t guard_count_ = 0;
  Variable last_guarded_ = kNoVariable;
  const Scope* outer_scope_ = thread_state.innermost_scope;
  VariablesById variables_;
  SpareIds spare_ids_;
  /// By the bits of the number, or the address of the array; and by tag and dtype.
  std::map<std::tuple<std::uint64_t, Tag, DType>, Variable> constants_;
};

}  // namespace

Trace trace(const LeafFunction& f, std::span<const Tensor> arguments,
            std::optional<std::size_t> guard_to_locate) {
  Trace found{.program = std::make_unique<Program>(), .results = {}, .site = {}};
  ProgramTracer tracer(found, guard_to_locate);
  std::vector<Tensor> traced(arguments.begin(), arguments.end());
  for (Tensor& x : traced) {
    found.program->arguments.push_back(tracer.define(x));
  }
  {
    const UserCode user_code;
    found.results = f(traced);
  }
  for (const Tensor& y : found.results.tensors) {
    found.program->results.push_back(tracer.variable_or_constant(y));
  }
  return found;
}

}  // namespace xtape::detail
