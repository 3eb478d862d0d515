#include "blas_turn.hpp"

#include <cblas.h>
#include <pthread.h>
#include <semaphore.h>

#include <algorithm>
#include <charconv>
#include <string_view>

namespace xtape::kernels {
namespace {

/// OpenBLAS has 50 buffers, or two for each thread that it was built for, of which its own threads
/// take up to half.
unsigned most_callers() {
  constexpr std::string_view kKey = "MAX_THREADS=";
  const std::string_view configuration = openblas_get_config();
  unsigned threads = 0;
  if (const std::size_t at = configuration.find(kKey); at != std::string_view::npos) {
    std::from_chars(&configuration[at + kKey.size()], std::to_address(configuration.end()),
                    threads);
  }
  return std::max(25U, threads);
}

sem_t& free_turns() {
  static sem_t semaphore;
  [[maybe_unused]] static const int kStarted = [] {
    const auto fill = [] { sem_init(&semaphore, 0, most_callers()); };
    fill();
    // The child of a fork lacks the threads that would have given their turns back.
    return pthread_atfork(nullptr, nullptr, fill);
  }();
  return semaphore;
}

}  // namespace

BlasTurn::BlasTurn() {
  while (sem_wait(&free_turns()) != 0) {
    // A signal has interrupted the wait.
  }
}

BlasTurn::~BlasTurn() { sem_post(&free_turns()); }

}  // namespace xtape::kernels
