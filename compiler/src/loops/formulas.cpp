#include "formulas.hpp"

#include <algorithm>
#include <xtape/detail/pointwise.hpp>
#include <xtape/kernels/loops.hpp>

#include "evaluate.hpp"
#include "fold.hpp"

// No function is restated here. A row that is only arithmetic is instantiated with `Term`, which
// writes down what is done to it; any other is called.
namespace xtape::detail::loops {
namespace {

namespace rules = kernels::rules;

/// A value or a constant, which speaks the rules' vocabulary.
class Term {
 public:
  Term(Nest& nest, Rigour rigour, Value value) : nest_(&nest), rigour_(rigour), value_(value) {}
  Term(double number) : number_(number) {}

  [[nodiscard]] Value value() const { return value_; }

  // clang-format off
  friend Term operator-(Term x) { return of(Opcode::neg, {x}); }
  friend Term operator+(Term a, Term b) { return of(Opcode::add, {a, b}); }
  friend Term operator-(Term a, Term b) { return of(Opcode::sub, {a, b}); }
  friend Term operator*(Term a, Term b) { return of(Opcode::mul, {a, b}); }
  friend Term operator/(Term a, Term b) { return of(Opcode::div, {a, b}); }
  friend Term operator==(Term a, Term b) { return of(Opcode::equal, {a, b}); }
  friend Term operator!=(Term a, Term b) { return of(Opcode::not_equal, {a, b}); }
  friend Term operator<(Term a, Term b) { return of(Opcode::less, {a, b}); }
  friend Term operator<=(Term a, Term b) { return of(Opcode::less_equal, {a, b}); }
  friend Term operator>(Term a, Term b) { return b < a; }
  friend Term operator>=(Term a, Term b) { return b <= a; }
  friend Term operator||(Term a, Term b) { return of(Opcode::either, {a, b}); }
  friend Term select(Term mask, Term a, Term b) { return of(Opcode::select, {mask, a, b}); }
  friend Term abs(Term x) { return of(Opcode::abs, {x}); }
  friend Term sqrt(Term x) { return of(Opcode::sqrt, {x}); }
  friend Term floor(Term x) { return of(Opcode::floor, {x}); }
  friend Term ceil(Term x) { return of(Opcode::ceil, {x}); }
  friend Term nearbyint(Term x) { return of(Opcode::round, {x}); }
  // clang-format on

 private:
  static Term of(Opcode opcode, std::initializer_list<Term> terms) {
    const Term* value = std::ranges::find_if(terms, &Term::nest_);
    if (value == terms.end()) {
      std::array<double, 3> x{};
      std::ranges::transform(terms, x.begin(), &Term::number_);
      return evaluate(opcode, x[0], x[1], x[2]);
    }
    Term result = *value;
    Operation operation{.opcode = opcode, .rigour = result.rigour_};
    std::ranges::transform(terms, operation.fields.begin(), [&](const Term& term) {
      return term.nest_ != nullptr ? term.value_
                                   : result.nest_->append(Operation::constant(term.number_));
    });
    result.value_ = append_folded(*result.nest_, operation);
    return result;
  }

  Nest* nest_ = nullptr;
  Rigour rigour_ = Rigour::exact;
  Value value_ = 0;
  double number_ = 0;
};

using Arithmetic =
    rules::CorrectlyRounded::With<rules::kSign, rules::kFloor, rules::kCeil, rules::kRound,
                                  rules::kFabs, rules::kStdMax, rules::kStdMin, rules::kReciprocal>;
/// These round more than once, and in float32 arrays round after each step.
using Compound = Arithmetic::With<rules::kRsqrt, rules::kOneLessSquare, rules::kLorentzian>;

using Spelling = Term (*)(Term a, Term b);

template <const auto& R>
Term spell(Term a, [[maybe_unused]] Term b) {
  if constexpr (R.kArity == 1) {
    return R.value(a);
  } else {
    return R.value(a, b);
  }
}

template <const auto&... Rules>
constexpr auto spellings_of(rules::List<Rules...> /*list*/) {
  std::array<Spelling, rules::All::kSize> spellings{};
  ((spellings[rules::kRow<Rules>] = spell<Rules>), ...);
  return spellings;
}

}  // namespace

Value Formulas::operation(Opcode opcode, Value a, Value b, Value c) {
  return append_folded(nest_, {.opcode = opcode, .fields = {a, b, c}});
}

Value Formulas::row(ScalarOp op, DType dtype, Value a, Value b) {
  static constexpr auto kSpellings = spellings_of(Compound());
  const Rigour rigour = op.is_derivative ? Rigour::loose : Rigour::exact;
  const auto fitted = [&](Value y) { return dtype == DType::float32 ? converted(y, dtype) : y; };
  const bool is_gate = op.row == rules::kRow<rules::kGatedProduct>;
  if (op.is_derivative && (is_gate || op.row == rules::kRow<rules::kMulNoNan>)) {
    return fitted(
        append_folded(nest_, {.opcode = Opcode::mul,
                              .rigour = is_gate ? Rigour::zero_if_either : Rigour::zero_if_first,
                              .fields = {a, b}}));
  }
  // The slope of a small whole power holds the power below.
  if (const Operation exponent = nest_.code[b];
      op.is_derivative && op.row == rules::kRow<rules::kPow> &&
      exponent.opcode == Opcode::constant && (exponent.number() == 1 || exponent.number() == 2)) {
    return exponent.number() == 1 ? a : fitted(operation(Opcode::mul, a, a));
  }
  const bool is_of_arrays = library_ == Library::arrays;
  if (kSpellings[op.row] != nullptr &&
      (!is_of_arrays || dtype != DType::float32 || has_row(Arithmetic(), op.row))) {
    return fitted(kSpellings[op.row]({nest_, rigour, a}, {nest_, rigour, b}).value());
  }
  const Function function{
      .name = rule_name(op.row),
      .binary = is_of_arrays ? nullptr : rule_value(op.row),
      .loop = kernels::value_loop(op.row, is_of_arrays ? dtype : DType::float64),
      .dtype = is_of_arrays ? dtype : DType::float64};
  return fitted(rules::All::arity(op.row) == 1 ? call(function, Opcode::call1, rigour, {a})
                                               : call(function, Opcode::call2, rigour, {a, b}));
}

Value Formulas::formula(const Lowering& lowering, const char* name, DType dtype,
                        std::span<const Value> x) {
  const Value a = x.front();
  const Value b = x.back();
  switch (lowering.formula) {
    case Formula::equal: return as_bool(operation(Opcode::equal, a, b));
    case Formula::not_equal: return as_bool(operation(Opcode::not_equal, a, b));
    case Formula::less: return as_bool(operation(Opcode::less, a, b));
    case Formula::less_equal: return as_bool(operation(Opcode::less_equal, a, b));
    case Formula::greater: return as_bool(operation(Opcode::less, b, a));
    case Formula::greater_equal: return as_bool(operation(Opcode::less_equal, b, a));
    case Formula::row: return row({.row = lowering.row}, dtype, a, b);
    case Formula::choose:
      return operation(Opcode::select, operation(Opcode::not_equal, a, constant(0)), x[1], b);
    case Formula::function:
      return call({.name = name, .binary = lowering.function}, Opcode::call2, Rigour::exact,
                  {a, b});
    case Formula::ternary:
      return call({.name = name, .ternary = lowering.ternary}, Opcode::call3, Rigour::exact,
                  {x[x.size() - 3], x[x.size() - 2], b});
    default: return converted(a, dtype);
  }
}

Value Formulas::converted(Value x, DType dtype) {
  if (dtype == DType::boolean) {
    return as_bool(operation(Opcode::not_equal, x, constant(0)));
  }
  return dtype == DType::float32 ? operation(Opcode::narrow, x) : x;
}

Value Formulas::as_bool(Value mask) {
  const Value one = constant(1);
  return operation(Opcode::select, mask, one, constant(0));
}

Value Formulas::call(const Function& function, Opcode opcode, Rigour rigour,
                     std::array<Value, 3> operands) {
  const auto number = std::ranges::find(nest_.functions, function) - nest_.functions.begin();
  if (number == std::ssize(nest_.functions)) {
    nest_.functions.push_back(function);
  }
  return nest_.append({opcode, rigour, static_cast<std::uint16_t>(number), operands});
}

}  // namespace xtape::detail::loops
