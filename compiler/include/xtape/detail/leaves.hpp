#pragma once

#include <xtape/detail/results.hpp>
#include <xtape/sparse_tensor.hpp>

namespace xtape::detail {

/// The tensors in a result, which may be nested pairs, tuples, arrays and vectors of them.
struct Leaves {
  kernels::PoolVector<Tensor> tensors;
  kernels::PoolVector<std::size_t>
      lengths;  ///< Of the vectors, and the shapes of sparse tensors, as they are met.

  template <class R>
  void append(R&& result) {
    using Plain = std::remove_cvref_t<R>;
    if constexpr (TensorLike<Plain>) {
      tensors.push_back(static_cast<Tensor>(std::forward<R>(result)));
    } else if constexpr (std::same_as<Plain, SparseTensor>) {
      tensors.insert(tensors.end(), {result.indices(), result.values()});
      lengths.insert(lengths.end(), {result.is_canonical() ? 1U : 0U, result.shape().size()});
      lengths.insert(lengths.end(), result.shape().begin(), result.shape().end());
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
  template <std::same_as<SparseTensor> Sparse>
  Sparse read_parts(std::type_identity<Sparse> /*form*/) {
    static_assert(KeepsReals && std::is_class_v<Sparse>,
                  "vmap: return the values() of a SparseTensor");
    const KnownEntries known{.canonical = leaves_.lengths[next_length_++] != 0};
    Shape shape = Dims::filled(static_cast<Index>(leaves_.lengths[next_length_++]), 0);
    for (Index& extent : shape) {
      extent = static_cast<Index>(leaves_.lengths[next_length_++]);
    }
    return Sparse{known, read<Tensor>(), read<Tensor>(), std::move(shape)};
  }
  // Braces keep the calls in order.
  template <template <class...> class Tuple, class... Parts>
    requires TupleLike<Tuple<Parts...>>
  auto read_parts(std::type_identity<Tuple<Parts...>> /*form*/) {
    return Tuple<decltype(read<std::remove_cvref_t<Parts>>())...>{
        read<std::remove_cvref_t<Parts>>()...};
  }
  template <class Part, std::size_t N>
  auto read_parts(std::type_identity<std::array<Part, N>> /*form*/) {
    std::array<decltype(read<Part>()), N> list{};
    for (auto& part : list) {
      part = read<Part>();
    }
    return list;
  }
  template <class Part>
  auto read_parts(std::type_identity<std::vector<Part>> /*form*/) {
    std::vector<decltype(read<Part>())> list;
    const std::size_t length = leaves_.lengths[next_length_++];
    list.reserve(length);
    while (list.size() < length) {
      list.push_back(read<Part>());
    }
    return list;
  }

  Leaves leaves_;
  std::size_t next_tensor_ = 0;
  std::size_t next_length_ = 0;
};

}  // namespace xtape::detail
