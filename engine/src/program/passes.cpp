#include "passes.hpp"

#include <bit>
#include <numeric>

namespace xtape::detail {
namespace {

namespace rules = kernels::rules;
using Kind = Lowering::Kind;

/// The results of loops, by their inputs. It may forget one, which only leaves a repeat in the
/// program.
class KnownResults {
 public:
  explicit KnownResults(std::size_t instructions)
      : entries_(std::bit_ceil(std::min<std::size_t>(4 * instructions, kMostEntries))) {}

  /// The earlier result of the same call, or else `result`.
  Variable first_of(kernels::Loop loop, std::span<const Variable> inputs, Variable result) {
    constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15;
    Entry call{.loop = loop, .inputs = {}, .result = result};
    auto hash = std::uint64_t{reinterpret_cast<std::uintptr_t>(loop)};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      call.inputs[i] = inputs[i];
      hash = (hash + inputs[i]) * kMixer;
    }
    Entry& entry = entries_[(hash >> 40U) & (entries_.size() - 1)];
    if (entry.loop != loop || entry.inputs != call.inputs) {
      entry = call;
    }
    return entry.result;
  }

 private:
  static constexpr std::size_t kMostEntries = 8192;

  struct Entry {
    kernels::Loop loop;
    std::array<Variable, kernels::kMaxLoopInputs> inputs;
    Variable result;
  };

  std::vector<Entry> entries_;
};

class Simplifier {
 public:
  explicit Simplifier(Program& program) : program_(program), uses_(program.variable_count()) {}

  std::vector<Lowering> run() {
    merge();
    prune();
    fold_terms();
    std::size_t kept = 0;
    for (std::size_t i = 0; i < lowerings_.size(); ++i) {
      if (!is_dropped_[i]) {
        program_.instructions[kept] = program_.instructions[i];
        lowerings_[kept++] = lowerings_[i];
      }
    }
    program_.instructions.resize(kept);
    lowerings_.resize(kept);
    return std::move(lowerings_);
  }

 private:
  /// Replaces each variable by the first that is known to have its value.
  void merge() {
    std::vector<Variable> first(program_.variable_count());
    std::iota(first.begin(), first.end(), 0);
    KnownResults known(program_.instructions.size());
    lowerings_.reserve(program_.instructions.size());
    for (const Instruction& instruction : program_.instructions) {
      const std::span<Variable> inputs(program_.operands.data() + instruction.first_operand,
                                       instruction.input_count);
      std::ranges::transform(inputs, inputs.begin(), [&](Variable v) { return first[v]; });
      const Lowering& lowering = lowerings_.emplace_back(
          instruction.is_guard() ? Lowering()
                                 : instruction.primitive->lower(program_.type(inputs[0]).dtype));
      if (lowering.kind == Kind::passes) {
        std::ranges::copy(inputs.last(instruction.output_count),
                          first.begin() + instruction.first_output);
      } else if (lowering.loop != nullptr) {
        first[instruction.first_output] =
            known.first_of(lowering.loop, inputs, instruction.first_output);
      }
    }
    std::ranges::transform(program_.results, program_.results.begin(),
                           [&](Variable v) { return first[v]; });
  }

  /// An opaque op stays even if it is unused, since eager code would meet its error.
  void prune() {
    is_dropped_.resize(lowerings_.size());
    for (const Variable result : program_.results) {
      ++uses_[result];
    }
    for (std::size_t i = lowerings_.size(); i-- > 0;) {
      const Instruction& instruction = program_.instructions[i];
      const auto outputs =
          std::span(uses_).subspan(instruction.first_output, instruction.output_count);
      is_dropped_[i] =
          lowerings_[i].kind != Kind::opaque && std::ranges::none_of(outputs, std::identity());
      for (const Variable input : program_.inputs(instruction)) {
        uses_[input] += is_dropped_[i] ? 0 : 1;
      }
    }
  }

  void fold_terms() {
    std::vector<std::uint32_t> makers(program_.variable_count(), kNoVariable);
    for (std::uint32_t i = 0; i < lowerings_.size(); ++i) {
      const Instruction& sum = program_.instructions[i];
      if (is_dropped_[i] || lowerings_[i].kind != Kind::loop) {
        continue;
      }
      makers[sum.first_output] = i;
      for (std::size_t side = 2; lowerings_[i].row == rules::kRow<rules::kAdd> && side-- > 0;) {
        const Variable term = program_.inputs(sum)[side];
        if (uses_[term] == 1 && makers[term] != kNoVariable &&
            program_.have_same_type(term, sum.first_output)) {
          fold(i, program_.inputs(sum)[1 - side], makers[term]);
        }
      }
    }
  }

  void fold(std::uint32_t sum, Variable rest, std::uint32_t maker) {
    const Instruction& term = program_.instructions[maker];
    const Lowering& lowering = lowerings_[maker];
    std::span<const Variable> factors = program_.inputs(term);
    const bool is_product =
        program_.type(term.first_output).is_double() && lowering.row && !lowering.adds &&
        has_row(rules::List<rules::kMul, rules::kMulNoNan, rules::kGatedProduct>(), *lowering.row);
    if (lowering.adds && !lowering.row && is_zero(factors[0])) {
      factors = factors.subspan(1);
    } else if (!is_product) {
      return;
    }
    std::array<Variable, kernels::kMaxLoopInputs> inputs{rest};
    std::ranges::copy(factors, inputs.begin() + 1);
    Instruction& folded = program_.instructions[sum];
    folded.first_operand = static_cast<std::uint32_t>(program_.operands.size());
    folded.input_count = static_cast<std::uint32_t>(factors.size() + 1);
    program_.operands.insert(program_.operands.end(), inputs.begin(),
                             inputs.begin() + folded.input_count);
    lowerings_[sum] = lowering;
    lowerings_[sum].adds = true;
    is_dropped_[maker] = true;
  }

  [[nodiscard]] bool is_zero(Variable v) const {
    const auto constant = program_.constants.find(v);
    return constant != program_.constants.end() && handle_of(constant->second).is_real_scalar() &&
           handle_of(constant->second).scalar() == 0;
  }

  Program& program_;
  std::vector<Lowering> lowerings_;
  std::vector<bool> is_dropped_;
  std::vector<std::uint32_t> uses_;
};

}  // namespace

std::vector<Lowering> simplify(Program& program) { return Simplifier(program).run(); }

}  // namespace xtape::detail
