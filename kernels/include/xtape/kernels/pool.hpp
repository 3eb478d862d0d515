#pragma once

#include <cstddef>
#include <vector>

// Each thread keeps the blocks that it frees, up to a bound, so that a repeated step neither
// calls the heap nor faults its pages in again. Any thread may free any block.
namespace xtape::kernels {

inline constexpr std::size_t kBlockAlignment = 64;

/// Throws ShapeError if the machine cannot hold `bytes`.
void require_memory(std::size_t bytes);

/// A block of at least `bytes`, which is not zero. Throws ShapeError if there is no room.
void* allocate_block(std::size_t bytes);

void free_block(void* block, std::size_t bytes) noexcept;

/// Returns this thread's idle blocks to the heap.
void trim_pool() noexcept;

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class U>
  explicit PoolAllocator(const PoolAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { free_block(block, count * sizeof(T)); }
  friend bool operator==(PoolAllocator, PoolAllocator) = default;
};

template <class T>
using PoolVector = std::vector<T, PoolAllocator<T>>;

}  // namespace xtape::kernels
