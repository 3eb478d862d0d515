#include <xtape/detail/primitives.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/gathers.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

using kernels::Rows;

XTAPE_OP(kGather, "gather");
XTAPE_OP(kGatherNd, "gather_nd");
XTAPE_OP(kScatterNd, "scatter_nd");
XTAPE_OP(kScatterNdAdd, "scatter_nd_add");
XTAPE_OP(kScatterNdUpdate, "scatter_nd_update");

Rows rows_for(const Tensor& indices, const Tensor& updates, const Shape& shape) {
  kernels::checked_size(shape);
  Rows rows = kernels::rows_at(value_of(indices), shape);
  if (updates.shape() != rows.chosen_shape(shape)) {
    fail<ShapeError>("updates have shape ", updates.shape(), ", but indices of shape ",
                     indices.shape(), " into shape ", shape, " need ", rows.chosen_shape(shape));
  }
  return rows;
}

/// The value of `x`, in a buffer that may be changed and that can hold `updates`.
Array target_for(Tensor& x, const Tensor& updates) {
  detail::require_storable(updates.dtype(), x.dtype());
  return kernels::writable(detail::take_value(x));
}

Tensor record_add_rows(Call& call, Tensor x, Rows rows, const Tensor& updates) {
  Array y = target_for(x, updates);
  kernels::add_to_rows(y, rows, detail::value_as(updates, y.dtype()));
  return call.record(std::move(y), [rows = call.save(std::move(rows)),
                                    last = call.input_count() - 1](Tensor g, Sink& sink) {
    if (sink.wants(last)) {
      sink.add(last, detail::take(g, rows));
    }
    sink.add(0, std::move(g));
  });
}

Tensor record_put_rows(Call& call, Tensor x, Rows rows, const Tensor& updates) {
  Array y = target_for(x, updates);
  kernels::put_rows(y, rows, detail::value_as(updates, y.dtype()));
  return call.record(std::move(y), [rows = call.save(std::move(rows)),
                                    last = call.input_count() - 1](Tensor g, Sink& sink) {
    if (sink.wants(last)) {
      sink.add(last, detail::take(g, kernels::last_occurrences(rows)));
    }
    if (sink.wants(0)) {
      const Tensor nothing = kernels::uniform_zeros(g.dtype(), rows.chosen_shape(g.shape()));
      Call again(kScatterNdUpdate, g, nothing);
      sink.add(0, record_put_rows(again, std::move(g), rows, nothing));
    }
  });
}

}  // namespace

Tensor detail::take(Call& call, const Tensor& x, Rows rows) {
  Array y = kernels::take(value_of(x), rows);
  return call.record(std::move(y), [rows = call.save(std::move(rows))](Tensor g, Sink& sink) {
    sink.add_at(0, rows, std::move(g));
  });
}

Tensor detail::take(const Tensor& x, Rows rows) {
  Call call(kGather, x);
  return take(call, x, std::move(rows));
}

Tensor detail::scatter(Call& call, const Tensor& updates, Rows rows, const Shape& shape) {
  Array y = kernels::zeros(updates.dtype(), shape);
  kernels::add_to_rows(y, rows, value_of(updates));
  return call.record(std::move(y),
                     [rows = call.save(std::move(rows)), last = call.input_count() - 1](
                         const Tensor& g, Sink& sink) { sink.add(last, take(g, rows)); });
}

Tensor detail::add_rows(Tensor x, Rows rows, const Tensor& updates) {
  Call call(kScatterNdAdd, x, updates);
  return record_add_rows(call, std::move(x), std::move(rows), updates);
}

Tensor gather(const Tensor& x, const Tensor& indices, Axis axis) {
  Call call(kGather, x, indices);
  return take(
      call, x,
      kernels::rows_along(value_of(indices), x.shape(), kernels::wrap_axis(axis, x.shape())));
}

Tensor gather_nd(const Tensor& x, const Tensor& indices) {
  Call call(kGatherNd, x, indices);
  return take(call, x, kernels::rows_at(value_of(indices), x.shape()));
}

Tensor scatter_nd(const Tensor& indices, const Tensor& updates, const Shape& shape) {
  Call call(kScatterNd, indices, updates);
  return scatter(call, updates, rows_for(indices, updates, shape), shape);
}

Tensor scatter_nd_add(Tensor x, const Tensor& indices, const Tensor& updates) {
  Call call(kScatterNdAdd, x, indices, updates);
  Rows rows = rows_for(indices, updates, x.shape());
  return record_add_rows(call, std::move(x), std::move(rows), updates);
}

Tensor scatter_nd_update(Tensor x, const Tensor& indices, const Tensor& updates) {
  Call call(kScatterNdUpdate, x, indices, updates);
  Rows rows = rows_for(indices, updates, x.shape());
  return record_put_rows(call, std::move(x), std::move(rows), updates);
}

}  // namespace xtape
