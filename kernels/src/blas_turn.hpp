#pragma once

namespace xtape::kernels {

/// The right to call BLAS or LAPACK, for as long as it lives. OpenBLAS has a fixed number of work
/// buffers, and corrupts the heap if more threads than that are in it, so the others wait here.
class BlasTurn {
 public:
  BlasTurn();
  BlasTurn(const BlasTurn&) = delete;
  BlasTurn& operator=(const BlasTurn&) = delete;
  ~BlasTurn();
};

}  // namespace xtape::kernels
