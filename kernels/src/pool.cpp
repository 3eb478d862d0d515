#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/pool.hpp>

namespace xtape::kernels {
namespace {

// A reused block would hide a use after free from the address sanitizer.
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kMaxIdleBytes = 0;
#else
constexpr std::size_t kMaxIdleBytes = std::size_t{1} << 30;
#endif

constexpr std::size_t kSmallBytes = 1024;
constexpr std::size_t kHugePageBytes = std::size_t{1} << 21;
constexpr std::size_t kClassCount = 256;
constexpr std::align_val_t kAlignment{kBlockAlignment};

struct SizeClass {
  std::size_t index;
  std::size_t bytes;
};

/// Small sizes go up in cache lines, and large ones in four steps for each doubling.
SizeClass class_of(std::size_t bytes) {
  if (bytes <= kSmallBytes) [[likely]] {
    const std::size_t lines = (bytes + kBlockAlignment - 1) / kBlockAlignment;
    return {lines, lines * kBlockAlignment};
  }
  const auto shift = static_cast<std::size_t>(std::bit_width(bytes - 1)) - 3;
  const std::size_t steps = ((bytes - 1) >> shift) + 1;
  return {(4 * shift) + steps - 20, steps << shift};
}

struct IdleBlock {
  IdleBlock* next;
};

/// Trivially destructible, so that a static tensor can still be freed after its thread ends.
struct Pool {
  std::array<IdleBlock*, kClassCount> idle{};
  std::size_t idle_bytes = 0;
  std::size_t limit = 0;  ///< Zero before the first block is freed, and after the thread ends.
};

constinit thread_local Pool pool;

struct PoolLifetime {
  PoolLifetime() { pool.limit = kMaxIdleBytes; }
  PoolLifetime(const PoolLifetime&) = delete;
  PoolLifetime& operator=(const PoolLifetime&) = delete;
  ~PoolLifetime() {
    pool.limit = 0;
    trim_pool();
  }
};

/// Large arrays otherwise spend much of their time on page faults and TLB misses.
void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes >= 2 * kHugePageBytes && std::align(kHugePageBytes, 1, block, bytes) != nullptr) {
    madvise(block, bytes - (bytes % kHugePageBytes), MADV_HUGEPAGE);
  }
#endif
}

[[gnu::noinline]] void* allocate_from_heap(std::size_t bytes) {
  require_memory(bytes);
  void* block = ::operator new(bytes, kAlignment, std::nothrow);
  if (block == nullptr) {
    trim_pool();
    fail<ShapeError>("out of memory for ", bytes, " bytes");
  }
  prefer_huge_pages(block, bytes);
  return block;
}

/// A full pool starts afresh, since the sizes in it are probably those of an earlier job.
[[gnu::noinline]] bool make_room(std::size_t bytes) {
  static thread_local const PoolLifetime lifetime;
  if (bytes > pool.limit) {
    return false;
  }
  if (pool.idle_bytes + bytes > pool.limit) {
    trim_pool();
  }
  return true;
}

}  // namespace

void require_memory(std::size_t bytes) {
  static const auto installed = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) *
                                static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (bytes > installed) {
    fail<ShapeError>("too large: ", bytes, " bytes are needed, and the machine has ", installed);
  }
}

void* allocate_block(std::size_t bytes) {
  const SizeClass size = class_of(bytes);
  IdleBlock* block = pool.idle[size.index];
  if (block == nullptr) [[unlikely]] {
    return allocate_from_heap(kMaxIdleBytes == 0 ? bytes : size.bytes);
  }
  pool.idle[size.index] = block->next;
  pool.idle_bytes -= size.bytes;
  return block;
}

void free_block(void* block, std::size_t bytes) noexcept {
  const SizeClass size = class_of(bytes);
  if (pool.idle_bytes + size.bytes > pool.limit && !make_room(size.bytes)) [[unlikely]] {
    ::operator delete(block, kAlignment);
    return;
  }
  pool.idle[size.index] = new (block) IdleBlock{pool.idle[size.index]};
  pool.idle_bytes += size.bytes;
}

void trim_pool() noexcept {
  for (IdleBlock*& list : pool.idle) {
    while (list != nullptr) {
      ::operator delete(std::exchange(list, list->next), kAlignment);
    }
  }
  pool.idle_bytes = 0;
}

}  // namespace xtape::kernels
