#include <ostream>
#include <vector>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/print.hpp>
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/io/xio.hpp>

namespace xtape::kernels {
namespace {

template <class T>
void print_as(std::ostream& out, const Array& x) {
  const Array flat = contiguous(cast(x, dtype_of<T>));
  if (flat.rank() == 0) {
    if constexpr (std::same_as<T, bool>) {
      out << (*flat.data<T>() ? "true" : "false");
    } else {
      out << *flat.data<T>();
    }
    return;
  }
  const std::vector<std::size_t> shape(x.shape().begin(), x.shape().end());
  out << xt::adapt(flat.data<T>(), static_cast<std::size_t>(x.size()), xt::no_ownership(), shape);
}

}  // namespace

void print(std::ostream& out, const Array& x) {
  switch (category(x.dtype())) {
    case Category::boolean: print_as<bool>(out, x); break;
    case Category::integer: print_as<std::int64_t>(out, x); break;
    case Category::real: print_as<double>(out, x); break;
    case Category::complex: print_as<std::complex<double>>(out, x); break;
  }
}

}  // namespace xtape::kernels
