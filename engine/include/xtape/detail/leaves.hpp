#pragma once

#include <xtape/detail/results.hpp>

namespace xtape::detail {

/// The tensors in a result, which may be nested pairs, tuples, arrays and vectors of them.
struct Leaves {
  kernels::PoolVector<Tensor> tensors;
  kernels::PoolVector<std::size_t> lengths;  ///< Of the vectors, as they are met.

  template <class R>
  void append(R&& result) {
    using Plain = std::remove_cvref_t<R>;
    if constexpr (TensorLike<Plain>) {
      tensors.push_back(static_cast<Tensor>(std::forward<R>(result)));
    } else if constexpr (TupleLike<Plain>) {
      std::apply([this](auto&... parts) { (this->append(std::move(parts)), ...); }, result);
    } else {
      lengths.push_back(result.size());
      for (auto& part : result) {
        append(std::move(part));
      }
    }
  }
};

using LeafFunction = std::function<Leaves(std::span<const Tensor>)>;

template <std::size_t N, class F>
LeafFunction to_leaf_function(F& f) {
  return [&f](std::span<const Tensor> arguments) {
    Leaves leaves;
    leaves.append(call_with_list<N>(f, arguments));
    return leaves;
  };
}

/// Puts leaves back into the form of a result. Unless `KeepsReals`, tensors stand for its `Real`s.
template <bool KeepsReals>
class LeafReader {
 public:
  explicit LeafReader(Leaves leaves) : leaves_(std::move(leaves)) {}

  template <class R>
  auto read() {
    if constexpr (TensorLike<R>) {
      return from_tensor<std::conditional_t<KeepsReals, R, Tensor>>(
          std::move(leaves_.tensors[next_tensor_++]));
    } else {
      return read_parts(std::type_identity<R>());
    }
  }

 private:
  // Braces keep the calls in order.
  template <template <class...> class Tuple, class... Parts>
    requires TupleLike<Tuple<Parts...>>
  auto read_parts(std::type_identity<Tuple<Parts...>> /*form*/) {
    return Tuple<decltype(read<std::remove_cvref_t<Parts>>())...>{
        read<std::remove_cvref_t<Parts>>()...};
  }
  template <class Part, std::size_t N>
  auto read_parts(std::type_identity<std::array<Part, N>> /*form*/) {
    return filled<Part>(std::array<decltype(read<Part>()), N>());
  }
  template <class Part>
  auto read_parts(std::type_identity<std::vector<Part>> /*form*/) {
    return filled<Part>(std::vector<decltype(read<Part>())>(leaves_.lengths[next_length_++]));
  }
  template <class Part, class List>
  List filled(List list) {
    for (auto& part : list) {
      part = read<Part>();
    }
    return list;
  }

  Leaves leaves_;
  std::size_t next_tensor_ = 0;
  std::size_t next_length_ = 0;
};

}  // namespace xtape::detail
