#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace xtape::detail {

/// Keeps the memory of one run for the next. Threads that run at once each get their own.
template <class T>
class Spares {
 public:
  Spares() = default;
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares() { delete first_.load(); }

  /// Null if there is none.
  std::unique_ptr<T> take() {
    std::unique_ptr<T> spare(first_.exchange(nullptr));
    if (!spare) {
      if (const std::scoped_lock lock(mutex_); !others_.empty()) {
        spare = std::move(others_.back());
        others_.pop_back();
      }
    }
    return spare;
  }

  void give_back(std::unique_ptr<T> spare) {
    if (std::unique_ptr<T> other(first_.exchange(spare.release())); other) {
      const std::scoped_lock lock(mutex_);
      others_.push_back(std::move(other));
    }
  }

 private:
  std::atomic<T*> first_ = nullptr;  ///< One thread needs no more, and no lock.
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> others_;
};

}  // namespace xtape::detail
