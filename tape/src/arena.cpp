#include <algorithm>
#include <new>
#include <xtape/detail/arena.hpp>

namespace xtape::detail {
namespace {

constexpr std::size_t kArenaChunkBytes = std::size_t{1} << 16;

}  // namespace

Arena::~Arena() {
  while (last_ != nullptr) {
    const Chunk chunk = *last_;
    kernels::free_block(std::exchange(last_, chunk.previous), chunk.bytes);
  }
}

[[gnu::noinline]] void Arena::grow(std::size_t bytes) {
  const std::size_t size = std::max(kArenaChunkBytes, bytes + sizeof(Chunk));
  auto* block = static_cast<std::byte*>(kernels::allocate_block(size));
  last_ = new (block) Chunk{last_, size};
  cursor_ = block + sizeof(Chunk);
  limit_ = block + size;
  capacity_ += size;
}

}  // namespace xtape::detail
