#include <array>
#include <ostream>
#include <xtape/dtype.hpp>
#include <xtape/kernels/dtypes.hpp>

namespace xtape {

std::string_view name(DType dtype) {
  constexpr std::array<std::string_view, kernels::kDTypeCount> kNames{
      "bool", "int8", "int16", "int32", "int64", "float32", "float64", "complex64", "complex128"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name(dtype); }

}  // namespace xtape
