#include <new>
#include <ranges>
#include <xtape/kernels/array.hpp>
#include <xtape/kernels/pool.hpp>
#include <xtape/kernels/shapes.hpp>

namespace xtape::kernels {
namespace {

static_assert(sizeof(Node) % kBlockAlignment == 0);

[[gnu::noinline]] Node* make_node_slowly(DType dtype, const Shape& shape, const Dims& strides,
                                         Index size, std::size_t bytes) {
  void* block = allocate_block(bytes);
  try {
    return new (block) Node(dtype, shape, strides, size, bytes);
  } catch (...) {
    free_block(block, bytes);
    throw;
  }
}

/// A contiguous node, with room for `stored` bytes after it.
[[gnu::always_inline]] inline Node* make_node(DType dtype, const Shape& shape, const Dims& strides,
                                              Index size, Index stored) {
  const std::size_t bytes = sizeof(Node) + static_cast<std::size_t>(stored);
  if (void* block = Node::is_short(shape) ? take_idle_block(bytes) : nullptr) [[likely]] {
    return new (block) Node(std::in_place, dtype, shape, strides, size, bytes);
  }
  return make_node_slowly(dtype, shape, strides, size, bytes);
}

[[gnu::noinline]] void destroy_slowly(Node* node) noexcept {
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

}  // namespace

void destroy(Node* node) noexcept {
  if (node->owner == nullptr && !node->has_container && Node::is_short(node->shape)) [[likely]] {
    free_block(node, node->block_bytes);  // Its destructor would do nothing.
  } else {
    destroy_slowly(node);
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
  node_ = make_node(dtype, shape, shape, size, size * item_size(dtype));
  for (Index stride = 1; Index& entry : std::views::reverse(node_->strides)) {
    stride *= std::exchange(entry, stride);
  }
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

Array Array::uniform(DType dtype, const Shape& shape) {
  const Index size = checked_size(shape);
  if (size <= 1) {
    return {dtype, shape};
  }
  Node* node = make_node(dtype, shape, Dims::filled(shape.rank(), 0), size, item_size(dtype));
  node->layout = Layout::uniform;
  return Array(node);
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
