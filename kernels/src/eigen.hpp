#pragma once

// The library's own Eigen has another name, so that the linker cannot merge its functions with
// those of a user's, which may be of another version or be built for another processor.
#define Eigen xtape_private_eigen  // NOLINT(readability-identifier-naming)
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_NO_DEBUG
