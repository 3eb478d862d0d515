#include "routine.hpp"

#include <cstdlib>
#include <exception>
#include <mutex>
#include <xtape/runtime.hpp>

namespace xtape::detail::loops {

Target Target::present(bool in_lanes) {
  const char* mode = std::getenv("XTAPE_COMPILE");
  const std::string_view name =
      mode != nullptr && std::string_view(mode) == "interpret" ? "" : instruction_set();
  return {name == "avx512" ? InstructionSet::avx512
          : name == "avx2" ? InstructionSet::avx2
                           : InstructionSet::none,
          in_lanes};
}

void run_fallible_pieces(Index count, Index piece, const std::function<void(Index, Index)>& body) {
  std::exception_ptr failure;
  std::mutex mutex;
  const auto guarded = [&](Index first, Index last) {
    try {
      body(first, last);
    } catch (...) {  // No exception can leave a thread.
      const std::scoped_lock lock(mutex);
      failure = std::current_exception();
    }
  };
  kernels::run_pieces(
      count, piece,
      [](const void* context, Index first, Index last) {
        (*static_cast<decltype(&guarded)>(context))(first, last);
      },
      &guarded);
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace xtape::detail::loops
