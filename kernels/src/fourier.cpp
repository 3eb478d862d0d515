#include "eigen.hpp"
// It must come first.
#include <list>
#include <mutex>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/signals.hpp>

namespace xtape::kernels {
namespace {

using Sample = std::complex<double>;

bool has_only_small_factors(Index n, Index largest) {
  for (Index factor = 2; factor <= largest; ++factor) {
    while (n % factor == 0) {
      n /= factor;
    }
  }
  return n == 1;
}

/// The forward transform of one length. Eigen's takes quadratic time in a large prime factor, so
/// such a length becomes a convolution with a chirp, as Bluestein showed.
class FourierPlan {
 public:
  explicit FourierPlan(Index length) : length_(length) {
    constexpr Index kLargestDirectFactor = 31;
    if (has_only_small_factors(length, kLargestDirectFactor)) {
      return;
    }
    Index padded = (2 * length) - 1;
    while (!has_only_small_factors(padded, 5)) {
      ++padded;
    }
    work_.resize(padded);
    spectrum_.resize(padded);
    response_.resize(padded);
    for (Index k = 0; k < length; ++k) {
      chirp_.push_back(
          std::polar(1.0, -std::numbers::pi * static_cast<double>(k * k % (2 * length)) /
                              static_cast<double>(length)));
      work_[k] = work_[(padded - k) % padded] = std::conj(chirp_[k]) / static_cast<double>(padded);
    }
    fft_.fwd(response_.data(), work_.data(), padded);
  }

  [[nodiscard]] Index length() const { return length_; }

  void run(const Sample* x, Sample* y) {
    if (length_ == 1) {
      *y = *x;
    } else if (chirp_.empty()) {
      fft_.fwd(y, x, length_);
    } else {
      const Index padded = std::ssize(work_);
      std::ranges::fill(work_, 0);
      std::ranges::transform(chirp_, std::span(x, chirp_.size()), work_.begin(), std::multiplies());
      fft_.fwd(spectrum_.data(), work_.data(), padded);
      std::ranges::transform(spectrum_, response_, spectrum_.begin(), std::multiplies());
      fft_.fwd(work_.data(), spectrum_.data(), padded);
      for (Index k = 0; k < length_; ++k) {
        y[k] = chirp_[k] * work_[k == 0 ? 0 : padded - k];
      }
    }
  }

 private:
  Index length_;
  Eigen::FFT<double> fft_;
  std::vector<Sample> chirp_;
  std::vector<Sample> response_;
  std::vector<Sample> work_;
  std::vector<Sample> spectrum_;
};

/// The plans that were last used. Each has buffers, and so serves one thread at a time.
class IdlePlans {
 public:
  std::list<FourierPlan> take(Index length) {
    std::list<FourierPlan> one;
    const std::scoped_lock lock(mutex_);
    if (const auto found = std::ranges::find(plans_, length, &FourierPlan::length);
        found != plans_.end()) {
      one.splice(one.end(), plans_, found);
    } else {
      one.emplace_back(length);
    }
    return one;
  }
  void put_back(std::list<FourierPlan>& one) {
    constexpr std::size_t kMostKept = 6;
    const std::scoped_lock lock(mutex_);
    plans_.splice(plans_.begin(), one);
    if (plans_.size() > kMostKept) {
      plans_.pop_back();
    }
  }

 private:
  std::mutex mutex_;
  std::list<FourierPlan> plans_;
};

}  // namespace

Array fourier(const Array& x, bool is_inverse) {
  constexpr Index kLongest = Index{1} << 29;
  const Index length = x.shape().back();
  if (x.size() == 0) {
    return x;
  }
  if (length > kLongest) {
    fail<ShapeError>("a transform takes at most 2^29 points, but the shape is ", x.shape());
  }
  const Array given = contiguous(cast(x, DType::complex128));
  const Array y(DType::complex128, x.shape());
  static auto& idle = *new IdlePlans;  // It outlives every static tensor.
  std::list<FourierPlan> plan = idle.take(length);
  for (Index start = 0; start < y.size(); start += length) {
    Sample* const line = y.data<Sample>() + start;
    plan.front().run(given.data<Sample>() + start, line);
    // The inverse is the same transform at the opposite frequencies.
    std::reverse(line + 1, is_inverse ? line + length : line + 1);
  }
  idle.put_back(plan);
  return cast(y, x.dtype());
}

}  // namespace xtape::kernels
