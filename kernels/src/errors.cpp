#include <locale>
#include <xtape/kernels/fail.hpp>

namespace xtape::kernels {

constinit thread_local const char* running_op = nullptr;

std::ostringstream plain_stream() {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  return out;
}

}  // namespace xtape::kernels
