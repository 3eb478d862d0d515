#include <new>
#include <xtape/kernels/array.hpp>
#include <xtape/kernels/pool.hpp>
#include <xtape/kernels/shapes.hpp>

namespace xtape::kernels {
namespace {

constexpr std::size_t kHeaderBytes =
    (sizeof(Node) + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment;

/// A contiguous node, with room for `stored` elements after it.
Node* make_node(DType dtype, const Shape& shape, const Dims& strides, Index size, Index stored) {
  const std::size_t bytes = kHeaderBytes + static_cast<std::size_t>(stored * item_size(dtype));
  auto* block = static_cast<std::byte*>(allocate_block(bytes));
  try {
    return new (block) Node{.references = 1,
                            .dtype = dtype,
                            .layout = Layout::contiguous,
                            .written = false,
                            .size = size,
                            .data = block + kHeaderBytes,
                            .owner = nullptr,
                            .block_bytes = bytes,
                            .counted_by = 0,
                            .container = Container(nullptr, nullptr),
                            .shape = shape,
                            .strides = strides};
  } catch (...) {
    free_block(block, bytes);
    throw;
  }
}

Layout layout_of(const Shape& shape, const Dims& strides) {
  bool contiguous = true;
  bool uniform = true;
  Index expected = 1;
  for (Index axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1) {
      contiguous = contiguous && strides[axis] == expected;
      uniform = uniform && strides[axis] == 0;
      expected *= shape[axis];
    }
  }
  if (contiguous) {
    return Layout::contiguous;
  }
  return uniform ? Layout::uniform : Layout::strided;
}

}  // namespace

void destroy(Node* node) noexcept {
  Node* owner = node->owner;
  const std::size_t bytes = node->block_bytes;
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
  node_ = make_node(dtype, shape, row_major_strides(shape), size, size);
}

Array::Array(DType dtype, const Shape& shape, void* data, Container container) {
  const Index size = checked_size(shape);
  node_ = make_node(dtype, shape, row_major_strides(shape), size, 0);
  if (size > 0) {
    node_->data = static_cast<std::byte*>(data);
    node_->container = std::move(container);
  }
}

Array Array::like(const Node& model) {
  if (model.layout != Layout::contiguous) {
    return {model.dtype, model.shape};
  }
  return Array(make_node(model.dtype, model.shape, model.strides, model.size, model.size));
}

Array Array::view(const Shape& shape, const Dims& strides, Index offset) const {
  const Index size = checked_size(shape);
  if (size == 0) {
    return {dtype(), shape};
  }
  Node* node = make_node(dtype(), shape, strides, size, 0);
  node->layout = layout_of(shape, strides);
  node->data = node_->data + (offset * item_size(dtype()));
  node->owner = node_->owner != nullptr ? node_->owner : node_;
  retain(node->owner);
  return Array(node);
}

}  // namespace xtape::kernels
