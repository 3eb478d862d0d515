#include <cblas.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/parallel.hpp>
#include <xtape/runtime.hpp>

namespace xtape {
namespace {

constexpr int kMaxThreads = 1024;

/// OpenMP's own setting belongs to one thread; this one holds for all. Zero until it is set.
constinit std::atomic<int> chosen_threads = 0;

/// The child of a fork would wait for ever for OpenMP's threads, which only the parent has. So they
/// end before the fork, even if it was the user's own loop that started them.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

}  // namespace

constinit thread_local bool kernels::is_in_team = false;

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    kernels::fail<Error>("set_num_threads: count ", count, " is not from 1 to ", kMaxThreads);
  }
  chosen_threads = count;
  openblas_set_num_threads(count);
}

int num_threads() {
  const int chosen = chosen_threads;
  return chosen > 0 ? chosen : omp_get_max_threads();
}

void kernels::run_pieces(Index count, Index piece, PieceFunction function, const void* context) {
  const auto run = [&](Index first) { function(context, first, std::min(first + piece, count)); };
  const int threads = num_threads();
  if (threads == 1 || is_in_team || count <= piece) {
    for (Index first = 0; first < count; first += piece) {
      run(first);
    }
    return;
  }
#pragma omp parallel for schedule(static) num_threads(threads)
  for (Index first = 0; first < count; first += piece) {
    run(first);
  }
}

}  // namespace xtape
