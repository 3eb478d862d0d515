#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace xtape::detail::loops {

/// Memory for machine code: first writable, then executable, and never both.
class CodePages {
 public:
  /// Only the pages that are written take memory.
  explicit CodePages(std::size_t most_bytes)
      : bytes_(in_whole_pages(most_bytes)),
        start_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}
  CodePages(const CodePages&) = delete;
  CodePages& operator=(const CodePages&) = delete;
  ~CodePages() {
    if (data() != nullptr) {
      munmap(start_, bytes_);
    }
  }

  /// Null if there was no memory.
  [[nodiscard]] std::uint8_t* data() const {
    return start_ != MAP_FAILED ? static_cast<std::uint8_t*>(start_) : nullptr;
  }
  [[nodiscard]] std::size_t size() const { return bytes_; }

  /// Makes the bytes that were used executable, and frees the rest. Returns false if the system
  /// refuses.
  bool seal(std::size_t used) {
    if (const std::size_t kept = in_whole_pages(used);
        kept < bytes_ && munmap(data() + kept, bytes_ - kept) == 0) {
      bytes_ = kept;
    }
    return mprotect(start_, bytes_, PROT_READ | PROT_EXEC) == 0;
  }

 private:
  static std::size_t in_whole_pages(std::size_t bytes) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    return (bytes + page - 1) / page * page;
  }

  std::size_t bytes_;
  void* start_;
};

}  // namespace xtape::detail::loops
