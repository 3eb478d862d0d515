#include "replay.hpp"

#include <cstring>
#include <numeric>
#include <xtape/detail/batching.hpp>
#include <xtape/detail/moves.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/ops/gathers.hpp>
#include <xtape/ops/joins.hpp>

namespace xtape::detail {
namespace {

class Replay {
 public:
  Replay(const Program& program, std::span<const Tensor> arguments, std::optional<Index> count)
      : program_(program),
        last_uses_(program.last_uses()),
        values_(program.variable_count()),
        varies_(values_.size()),
        served_(static_cast<std::size_t>(count.value_or(1))),
        is_batch_(count.has_value()) {
    std::iota(served_.begin(), served_.end(), 0);
    for (const auto& [v, constant] : program.constants) {
      values_[v] = constant;
    }
    for (std::size_t i = 0; const Variable v : program.arguments) {
      set(v, arguments[i++], is_batch_);
    }
  }

  Replayed run() {
    for (const Instruction& instruction : program_.instructions) {
      ++now_;
      instruction.is_guard() ? guard(instruction) : call(instruction);
      if (served_.empty()) {
        return {};
      }
    }
    std::vector<Tensor> results;
    results.reserve(program_.results.size());
    for (const Variable v : program_.results) {
      results.push_back(
          is_batch_ && varies_[v] == 0
              ? broadcast_to(values_[v], kernels::joined({served_.size()}, values_[v].shape()))
              : values_[v]);
    }
    return {std::move(results), std::move(served_)};
  }

 private:
  void set(Variable v, Tensor value, bool varies) {
    varies_[v] = varies ? 1 : 0;
    if (last_uses_[v] > now_) {
      values_[v] = std::move(value);
      varying_.insert(varying_.end(), varies ? 1 : 0, v);
    }
  }

  /// Drops the examples that fail it, before an op can meet a value that eager code would not have.
  void guard(const Instruction& instruction) {
    const Variable v = program_.inputs(instruction)[0];
    const kernels::Array found = kernels::contiguous(value_of(values_[v]));
    const kernels::Array expected =
        kernels::contiguous(peek(values_[program_.inputs(instruction)[1]]));
    const Index bytes = expected.size() * kernels::item_size(expected.dtype());
    std::vector<Index> kept;
    for (Index i = 0; i < std::ssize(served_); ++i) {
      if (std::memcmp(found.data() + (i * varies_[v] * bytes), expected.data(), bytes) == 0) {
        served_[kept.size()] = served_[i];
        kept.push_back(i);
      }
    }
    if (kept.size() == served_.size()) {
      return;
    }
    served_.resize(kept.size());
    std::erase_if(varying_, [this](Variable each) { return last_uses_[each] <= now_; });
    const RowChoice rows{kept};
    for (const Variable each : varying_) {
      values_[each] = take(values_[each], rows);
    }
  }

  void call(const Instruction& instruction) {
    const Primitive& primitive = *instruction.primitive;
    // An attached rule matters only to a tape, and `has_attached_rules` tells the caller of that.
    const bool is_attached = primitive.arity(instruction.input_count) != instruction.input_count;
    const std::span<const Variable> read = program_.inputs(instruction);
    kernels::PoolVector<Tensor> inputs;
    kernels::PoolVector<std::uint8_t> varies;
    for (const Variable v : read) {
      inputs.push_back(values_[v]);
      varies.push_back(varies_[v]);
    }
    for (const Variable v : read) {
      if (last_uses_[v] == now_) {
        values_[v] = Tensor();
      }
    }
    if (is_attached && is_batch_) {
      for (std::uint32_t k = 0, i = instruction.input_count - instruction.output_count;
           i < read.size(); ++i) {
        set(instruction.first_output + k++, std::move(inputs[i]), varies[i] != 0);
      }
      return;
    }
    std::optional<Scope> pause;
    if (instruction.op.policy == SweepPolicy::none) {
      pause.emplace(Scope::Kind::pause);
    }
    const bool is_varying = std::ranges::any_of(varies, std::identity());
    Results results;
    if (!is_varying) {
      apply_to(instruction, inputs, results);
    } else if (instruction.output_count > 0) {
      apply_to_batch(instruction,
                     {instruction.op, std::ssize(served_), inputs, varies,
                      program_.type(instruction.first_output).shape},
                     results);
    }
    for (std::uint32_t k = 0; k < instruction.output_count; ++k) {
      const Variable v = instruction.first_output + k;
      const Shape& shape = program_.type(v).shape;
      // A shape that depends on data is a guard too.
      if (results.all().size() != instruction.output_count ||
          results.all()[k].shape() !=
              (is_varying ? kernels::joined({served_.size()}, shape) : shape)) {
        served_.clear();
        return;
      }
      set(v, std::move(results.all()[k]), is_varying);
    }
  }

  static void apply_to(const Instruction& instruction, std::span<Tensor> inputs, Results& results) {
    kernels::PoolVector<Operand> operands(std::move_iterator(inputs.begin()),
                                          std::move_iterator(inputs.end()));
    apply_primitive(instruction.op, *instruction.primitive, operands, results);
  }

  static void apply_to_batch(const Instruction& instruction, const Batch& batch, Results& results) {
    if (instruction.primitive->properties().broadcasts) {
      Index rank = 0;
      for (std::size_t i = 0; i < batch.inputs.size(); ++i) {
        rank = std::max(rank, batch.inputs[i].rank() - batch.varies[i]);
      }
      for (std::size_t i = 0; i < batch.inputs.size(); ++i) {
        batch.inputs[i] = take_aligned(batch, i, rank);
      }
      apply_to(instruction, batch.inputs, results);
    } else if (!instruction.primitive->batch(batch, results)) {
      apply_to_each(instruction, batch, results);
    }
  }

  static void apply_to_each(const Instruction& instruction, const Batch& batch, Results& results) {
    std::vector<std::vector<Tensor>> columns(instruction.output_count);
    std::vector<Tensor> example(batch.inputs.size());
    for (Index n = 0; n < batch.count; ++n) {
      for (std::size_t i = 0; i < example.size(); ++i) {
        example[i] = batch.varies[i] != 0 ? batch.inputs[i](n) : batch.inputs[i];
      }
      Results found;
      apply_to(instruction, example, found);
      for (std::size_t k = 0; k < columns.size(); ++k) {
        columns[k].push_back(std::move(found.all()[k]));
      }
    }
    std::vector<Tensor> packed;
    std::ranges::transform(columns, std::back_inserter(packed),
                           [](const auto& column) { return pack(column); });
    results.set(std::move(packed));
  }

  const Program& program_;
  std::vector<std::uint32_t> last_uses_;
  std::vector<Tensor> values_;
  std::vector<std::uint8_t> varies_;
  std::vector<Variable> varying_;  ///< Those that may still be needed.
  std::vector<Index> served_;
  bool is_batch_;
  std::uint32_t now_ = 0;
};

}  // namespace

Replayed replay_by_ops(const Program& program, std::span<const Tensor> arguments,
                       std::optional<Index> count) {
  return Replay(program, arguments, count).run();
}

}  // namespace xtape::detail
