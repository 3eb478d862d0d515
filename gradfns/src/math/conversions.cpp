#include <xtape/kernels/logic.hpp>
#include <xtape/ops/conversions.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/elementwise.hpp>

#include "../checks.hpp"
#include "rule_table.hpp"

namespace xtape {
namespace {

XTAPE_OP(kCast, "cast");
XTAPE_OP(kReal, "real");
XTAPE_OP(kImag, "imag");
XTAPE_OP(kConj, "conj");
XTAPE_OP(kMakeComplex, "make_complex");

Tensor convert(const detail::Op& op, const Tensor& x, DType dtype) {
  Call call(op, x);
  // The sink converts the gradient back.
  return call.record(detail::value_as(x, dtype),
                     [](Tensor g, Sink& sink) { sink.add(0, std::move(g)); });
}

}  // namespace

Tensor cast(const Tensor& x, DType dtype) {
  if (static_cast<std::size_t>(dtype) >= kernels::kDTypeCount) {
    fail<TypeError>("cast: ", static_cast<int>(dtype), " is not a dtype");
  }
  return x.dtype() == dtype ? x : convert(kCast, x, dtype);
}

Tensor real(const Tensor& z) {
  return is_complex(z.dtype()) ? convert(kReal, z, kernels::real_part(z.dtype())) : z;
}

Tensor imag(const Tensor& z) {
  Call call(kImag, z);
  Array y = is_complex(z.dtype()) ? kernels::imaginary_part(value_of(z))
                                  : kernels::uniform_zeros(z.dtype(), z.shape());
  return call.record(std::move(y),
                     [](const Tensor& g, Sink& sink) { sink.add(0, make_complex(0.0, g)); });
}

Tensor conj(const Tensor& z) {
  if (!is_complex(z.dtype())) {
    return z;
  }
  Call call(kConj, z);
  return call.record(kernels::conjugate(value_of(z)),
                     [](const Tensor& g, Sink& sink) { sink.add(0, conj(g)); });
}

Tensor make_complex(Operand real_part, Operand imaginary_part) {
  Call call(kMakeComplex, *real_part, *imaginary_part);
  const DType dtype = detail::floating(detail::common_dtype(real_part, imaginary_part));
  detail::require_not_complex(dtype, "a part");
  return call.record(kernels::make_complex(detail::value_as(*real_part, dtype),
                                           detail::value_as(*imaginary_part, dtype)),
                     [](const Tensor& g, Sink& sink) {
                       sink.add(0, real(g));
                       sink.add(1, imag(g));
                     });
}

Tensor detail::magnitude(const Op& op, const Tensor& z) {
  Call call(op, z);
  Tensor y = kernels::magnitude(value_of(z));
  call.output(y);
  call.record([z = call.save(z), y = call.save(y)](const Tensor& g, Sink& sink) {
    sink.add(0, mul_no_nan(g, mul_no_nan(z, 1 / y)));
  });
  return y;
}

}  // namespace xtape
