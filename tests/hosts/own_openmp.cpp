// A program starts OpenMP's threads itself, and forks before xtape has run anything.

#include <sys/wait.h>
#include <unistd.h>

#include <xtape/core.hpp>

int main() {
  int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
  ++threads;
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    xtape::set_num_threads(2);
    _exit(sum(exp(xtape::linspace(0, 0, 1'000'000))).item() == 1e6 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return threads == 2 && status == 0 ? 0 : 1;
}
