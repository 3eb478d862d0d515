#include <string>
#include <xtape/detail/primitives.hpp>
#include <xtape/kernels/scan.hpp>
#include <xtape/ops/identities.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

XTAPE_OP(kIdentity, "identity");
XTAPE_OP(kRefIdentity, "ref_identity");
XTAPE_OP(kStopGradient, "stop_gradient", Gradient::none);
XTAPE_OP(kConstant, "constant", Gradient::none);
XTAPE_OP(kCheckNumerics, "check_numerics", Gradient::fallible);

/// Whether a gradient passes is up to `op`.
Tensor pass(const detail::Op& op, const Tensor& x) {
  Call call(op, x);
  return call.record(x, [](Tensor g, Sink& sink) { sink.add(0, std::move(g)); });
}

Tensor require_finite(const Tensor& x, std::string message, const char* which_pass) {
  Call call(kCheckNumerics, x);
  const Array value = value_of(x);
  if (const Index offset = kernels::find_non_finite(value); offset >= 0) {
    const Dims at = kernels::unravel(offset, x.shape());
    fail<NumericsError>(message, message.empty() ? "" : ": ", "in the ", which_pass,
                        " pass, element ", at, " of shape ", x.shape(), " is ",
                        Tensor(kernels::slice(value, kernels::Window::element(at))));
  }
  return call.record(x, [message = std::move(message)](const Tensor& g, Sink& sink) {
    sink.add(0, require_finite(g, message, "backward"));
  });
}

}  // namespace

Tensor identity(const Tensor& x) { return pass(kIdentity, x); }
Tensor ref_identity(const Tensor& x) { return pass(kRefIdentity, x); }
Tensor stop_gradient(const Tensor& x) { return pass(kStopGradient, x); }
Tensor constant(const Tensor& value) { return pass(kConstant, value); }

Tensor check_numerics(const Tensor& x, std::string_view message) {
  return require_finite(x, std::string(message), "forward");
}

}  // namespace xtape
