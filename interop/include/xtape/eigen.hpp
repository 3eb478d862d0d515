#pragma once

// `Real` as a scalar of Eigen 3.4 and 5, and conversions between Eigen's matrices and tensors.
// Nothing else in xtape includes this header.
#include <xtape/detail/eigen_conversions.hpp>
#include <xtape/detail/eigen_spectral.hpp>
#include <xtape/detail/eigen_traits.hpp>
#include <xtape/detail/eigen_zeros.hpp>
