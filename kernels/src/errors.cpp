#include <xtape/kernels/fail.hpp>

namespace xtape::kernels {

constinit thread_local const char* running_op = nullptr;

}  // namespace xtape::kernels
