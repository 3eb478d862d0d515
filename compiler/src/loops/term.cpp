#include "term.hpp"

#include <algorithm>
#include <xtape/kernels/rules.hpp>

#include "evaluate.hpp"
#include "fold.hpp"
#include "formulas.hpp"

namespace xtape::detail::loops {

Term Term::of(Opcode opcode, std::initializer_list<Term> terms) {
  const Term* value = std::ranges::find_if(terms, &Term::nest_);
  if (value == terms.end()) {
    std::array<double, 3> x{};
    std::ranges::transform(terms, x.begin(), &Term::number_);
    return evaluate(opcode, x[0], x[1], x[2]);
  }
  Term result = *value;
  Nest& nest = *result.nest_;
  Operation operation{.opcode = opcode, .rigour = result.rigour_};
  std::ranges::transform(terms, operation.fields.begin(),
                         [&](const Term& term) { return term.value_in(nest); });
  result.value_ = append_folded(nest, operation);
  if (result.narrows_ &&
      (opcode == Opcode::sqrt || (opcode >= Opcode::add && opcode <= Opcode::div))) {
    result.value_ = append_folded(nest, {.opcode = Opcode::narrow, .fields = {result.value_}});
  }
  return result;
}

Term Term::logarithm() const {
  if (nest_ == nullptr) {
    return std::log(number_);
  }
  constexpr ScalarOp kLog{.row = kernels::rules::kRow<kernels::rules::kLog>};
  return {*nest_, Formulas(*nest_, Library::scalars).row(kLog, DType::float64, value_, value_)};
}

}  // namespace xtape::detail::loops
