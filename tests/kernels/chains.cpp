#include <xtape/detail/value.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/loops.hpp>

#include "../support/testing.hpp"

namespace xtape::testing {
namespace {

/// Three inputs of a loop. Zeros, infinities and NaN meet each other in them.
std::vector<Tensor> awkward_inputs(Index count, DType dtype) {
  const Tensor special = {0.0, kInf, kNan, -1.5};
  std::vector<Tensor> inputs;
  for (const double period : {1, 4, 16}) {
    const Tensor choices = cast(floor(arange(count) / period), DType::int64);
    const Tensor ordinary = random_normal({count}, inputs.size());
    inputs.push_back(
        cast(where(arange(count) < 64, gather(tile(special, {count}), choices), ordinary), dtype));
  }
  return inputs;
}

/// Returns how many formulas the loop has.
std::size_t check_formulas(kernels::Loop loop, const std::vector<Tensor>& inputs,
                           unsigned repeated) {
  const DType dtype = inputs[0].dtype();
  const auto data = [&](std::size_t i) { return detail::value_of(inputs[i]).data(); };
  const std::span<const kernels::Formula> formulas = kernels::formulas_of(loop, dtype);
  for (const kernels::Formula& formula : formulas) {
    const kernels::Array expected(dtype, inputs[0].shape());
    const kernels::Array found(dtype, inputs[0].shape());
    loop(found.size(), expected.data(),
         std::array<const void*, 3>{data(0), data(1), data(2)}.data(), repeated);
    std::vector<kernels::Link> links;
    std::vector<std::byte*> operands;
    for (const auto [kind, input, accumulates] : formula) {
      links.push_back({kind, ((repeated >> input) & 1U) != 0});
      operands.insert(operands.end(), links.back().has_operand() ? 1 : 0, data(input));
    }
    links.push_back({kernels::Link::Kind::store});
    operands.push_back(found.data());
    kernels::real_loops(dtype).chain(found.size(), links, operands.data());
    CHECK_THAT(Tensor(found), equals(expected));
  }
  return formulas.size();
}

}  // namespace

TEST_CASE("a chain gives what the loop that it stands for gives, on each instruction set") {
  for (const std::string_view set : kernels::available_instruction_sets()) {
    kernels::use_instruction_set(set);
    for (const DType dtype : {DType::float32, DType::float64}) {
      std::size_t formulas = 0;
      for (unsigned repeated = 0; const Index count : {64, 65, 95, 127, 129, 200, 319}) {
        INFO(set << ", " << dtype << ", " << count << " elements");
        const std::vector<Tensor> inputs = awkward_inputs(count, dtype);
        for (const kernels::RuleLoops& rule : kernels::real_loops(dtype).rules) {
          for (const kernels::Loop loop : {rule.value, rule.slopes[0].add, rule.slopes[1].add}) {
            formulas += check_formulas(loop, inputs, repeated);
          }
        }
        formulas += check_formulas(kernels::cast_loop(dtype, dtype), inputs, repeated++ % 2);
      }
      CHECK(formulas > 200);
    }
  }
}

}  // namespace xtape::testing
