#include <new>
#include <ranges>
#include <xtape/kernels/array.hpp>
#include <xtape/kernels/pool.hpp>
#include <xtape/kernels/shapes.hpp>

namespace xtape::kernels {
namespace {

static_assert(sizeof(Node) % kBlockAlignment == 0);

/// A contiguous node, with room for `stored` bytes after it.
[[gnu::always_inline]] inline Node* make_node(DType dtype, const Shape& shape, const Dims& strides,
                                              Index size, Index stored) {
  const std::size_t bytes = sizeof(Node) + static_cast<std::size_t>(stored);
  auto* block = static_cast<std::byte*>(allocate_block(bytes));
  try {
    return new (block) Node(dtype, shape, strides, size, block + sizeof(Node), bytes);
  } catch (...) {
    free_block(block, bytes);
    throw;
  }
}

}  // namespace

void destroy(Node* node) noexcept {
  Node* owner = node->owner;
  const std::size_t bytes = node->block_bytes;
  if (node->has_container) [[unlikely]] {
    std::destroy_at(reinterpret_cast<Container*>(node + 1));
  }
  node->~Node();
  free_block(node, bytes);
  if (owner != nullptr) {
    release(owner);
  }
}

Dims row_major_strides(const Shape& shape) {
  Dims strides = shape;
  Index stride = 1;
  for (Index axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Array::Array(DType dtype, const Shape& shape) {
  const Index size = checked_size(shape);
  node_ = make_node(dtype, shape, row_major_strides(shape), size, size * item_size(dtype));
}

Array::Array(DType dtype, const Shape& shape, void* data, Container container) {
  const Index size = checked_size(shape);
  node_ = make_node(dtype, shape, row_major_strides(shape), size, sizeof(Container));
  if (size > 0) {
    node_->data = static_cast<std::byte*>(data);
    node_->has_container = true;
    new (node_ + 1) Container(std::move(container));
  }
}

Array Array::like(const Node& model) {
  if (model.layout != Layout::contiguous) {
    return {model.dtype, model.shape};
  }
  return Array(make_node(model.dtype, model.shape, model.strides, model.size,
                         model.size * item_size(model.dtype)));
}

Array Array::view(const Shape& shape, const Dims& strides, Index offset) const {
  Index size = 1;
  bool is_ordinary = shape.rank() <= kMaxRank;
  bool contiguous = true;
  bool uniform = true;
  const Index* stride = strides.begin() + shape.rank();
  for (const Index extent : std::views::reverse(shape)) {
    --stride;
    if (extent != 1) {
      contiguous &= *stride == size;
      uniform &= *stride == 0;
      is_ordinary &= extent > 0 && !__builtin_mul_overflow(size, extent, &size);
    }
  }
  if (!is_ordinary || size > kMaxSize) [[unlikely]] {
    return {dtype(), shape};  // It is empty, or else this refuses it.
  }
  Node* node = make_node(dtype(), shape, strides, size, 0);
  node->layout = contiguous ? Layout::contiguous : uniform ? Layout::uniform : Layout::strided;
  node->data = node_->data + (offset * item_size(dtype()));
  node->owner = node_->owner != nullptr ? node_->owner : node_;
  retain(node->owner);
  return Array(node);
}

}  // namespace xtape::kernels
