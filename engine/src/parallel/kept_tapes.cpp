#include "kept_tapes.hpp"

#include <xtape/detail/mode.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/detail/user_op.hpp>
#include <xtape/ops.hpp>

#include "team.hpp"

namespace xtape::detail {
namespace {

/// Its inputs are the captures of one tape after another.
struct KeptTapes : Attached {
  struct Part {
    KeptTape tape;
    std::size_t first_input;
    std::size_t first_output;
  };
  std::shared_ptr<const std::vector<Part>> parts;

  void vjp(const Call& call, std::span<Tensor> g, Sink& sink) const {
    std::vector<Tensor> cotangents(g.size());
    std::ranges::transform(g, cotangents.begin(), value_of);
    std::vector<std::vector<Tensor>> gradients(parts->size());
    const auto pull = [&](std::size_t k) {
      const Part& part = (*parts)[k];
      gradients[k] = part.tape.pull_back(
          std::span(cotangents).subspan(part.first_output, part.tape.results().size()));
    };
    const auto deliver = [&](std::size_t k) {
      std::vector<Tensor> found = std::move(gradients[k]);
      refuse_higher_orders(call, found, g, (*parts)[k].tape.captures());
      for (std::size_t i = (*parts)[k].first_input; Tensor& gradient : found) {
        sink.add(i++, std::move(gradient));
      }
    };
    if (mode().orders == 0) {
      share_out(parts->size(), pull, deliver);
      return;
    }
    for (std::size_t k = 0; k < parts->size(); ++k) {
      pull(k);
      deliver(k);
    }
  }

  [[nodiscard]] std::vector<Tensor> jvp(const Call& call, Tangents t) const {
    std::vector<Tensor> given;
    for (Tangent& tangent : t) {
      if (tangent) {
        given.push_back(std::exchange(*tangent, value_of(*tangent)));
      }
    }
    std::vector<Tensor> sums(call.output_count());
    std::vector<std::vector<Tangent>> found(parts->size());
    share_out(
        parts->size(),
        [&](std::size_t k) {
          const Part& part = (*parts)[k];
          found[k] =
              part.tape.push_forward(t.subspan(part.first_input, part.tape.captures().size()));
        },
        [&](std::size_t k) {
          for (std::size_t i = (*parts)[k].first_output; const Tangent& y : found[k]) {
            sums[i] = !y ? sums[i] : is_constant_zero(sums[i]) ? *y : sums[i] + *y;
            ++i;
          }
          found[k].clear();
        });
    for (const Part& part : *parts) {
      refuse_higher_orders(call, sums, given, part.tape.captures());
    }
    return sums;
  }

  static void refuse_higher_orders(const Call& call, std::span<Tensor> derivatives,
                                   std::span<const Tensor> given,
                                   const std::vector<Tensor>& captures) {
    if (mode().orders > 0) {
      std::vector<Tensor> causes = captures;
      causes.insert(causes.end(), given.begin(), given.end());
      mark_unrecorded(derivatives, causes,
                      kernels::text(call.op().name,
                                    ": it ran while only one Tape was open, and so has no higher "
                                    "derivative; open the inner Tape before it"));
    }
  }
};

}  // namespace

std::vector<Tensor> attach_tapes(const char* name, std::vector<KeptTape> tapes, bool is_sum,
                                 const std::vector<Tensor>& values,
                                 TapeStorage::DroppedRanges dropped) {
  TapeStorage& storage = *thread_state.recording;
  std::vector<KeptTapes::Part> parts;
  std::vector<Tensor> inputs;
  std::size_t outputs = 0;
  for (KeptTape& tape : tapes) {
    const std::size_t first_output = outputs;
    outputs += is_sum ? 0 : tape.results().size();
    if (!tape.captures().empty()) {
      storage.count_held(tape.storage().bytes());
      storage.calls_again = storage.calls_again || tape.storage().calls_again;
      const auto& part = parts.emplace_back(std::move(tape), inputs.size(), first_output);
      inputs.insert(inputs.end(), part.tape.captures().begin(), part.tape.captures().end());
    }
  }
  KeptTapes primitive;
  primitive.parts = std::make_shared<std::vector<KeptTapes::Part>>(std::move(parts));
  const Slot first = storage.size();
  std::vector<Tensor> results =
      attach({name, SweepPolicy::fallible}, std::move(primitive), inputs, values);
  storage.adopt(std::move(dropped), storage.last_record(first));
  return results;
}

}  // namespace xtape::detail
