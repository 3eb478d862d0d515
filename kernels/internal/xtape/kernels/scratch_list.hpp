#pragma once

#include <array>
#include <span>
#include <xtape/kernels/pool.hpp>

namespace xtape::kernels {

/// A fixed number of plain values, which start as zero. A few lie in the object itself, since for a
/// tape of a few ops even the pool's cost would show.
template <class T>
class ScratchList : public std::span<T> {
 public:
  explicit ScratchList(std::size_t count) {
    if (count > near_.size()) [[unlikely]] {
      far_.resize(count);
    }
    std::span<T>::operator=({far_.empty() ? near_.data() : far_.data(), count});
  }
  ScratchList(const ScratchList&) = delete;
  ScratchList& operator=(const ScratchList&) = delete;
  ~ScratchList() = default;

 private:
  std::array<T, 16> near_{};
  PoolVector<T> far_;
};

}  // namespace xtape::kernels
