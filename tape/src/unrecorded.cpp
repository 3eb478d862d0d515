#include <string>
#include <xtape/detail/call.hpp>
#include <xtape/detail/unrecorded.hpp>

namespace xtape::detail {
namespace {

constexpr Op kUnrecorded{"unrecorded", Gradient::fallible};

}  // namespace

void mark_unrecorded(std::span<Tensor> values, const TensorList& causes, std::string reason) {
  const kernels::OpName inner("gradient");  // So that observers do not take this for a user's op.
  Call call(kUnrecorded, causes);
  for (Tensor& value : values) {
    call.output(value);
  }
  call.record([reason = std::move(reason)](std::span<Tensor> /*cotangents*/, Sink& /*sink*/) {
    throw UnrecordedError(reason);
  });
}

}  // namespace xtape::detail
