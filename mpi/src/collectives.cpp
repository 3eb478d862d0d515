#include <array>
#include <xtape/detail/call.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/mpi.hpp>
#include <xtape/ops.hpp>

#include "agreement.hpp"
#include "pieces.hpp"

// The ops come in pairs, each of which is the other's gradient. Every check that follows `agree`
// has the same outcome on all ranks.
namespace xtape::mpi {
namespace {

using detail::agree;
using detail::communicate;
using detail::count_of;
using detail::Pieces;
using kernels::Array;
using kernels::fail;
using xtape::detail::Call;
using xtape::detail::Gradient;
using xtape::detail::Sink;

XTAPE_OP(kAllReduce, "mpi::all_reduce", Gradient::collective);
XTAPE_OP(kBroadcast, "mpi::broadcast", Gradient::collective);
XTAPE_OP(kAllGather, "mpi::all_gather", Gradient::collective);
XTAPE_OP(kScatter, "mpi::scatter", Gradient::collective);
XTAPE_OP(kReduceScatter, "mpi::reduce_scatter", Gradient::collective);
XTAPE_OP(kSendRecv, "mpi::send_recv", Gradient::collective);

constexpr int kTag = 32767;

MPI_Datatype type_of(DType dtype) {
  return std::array{MPI_CXX_BOOL,          MPI_INT8_T, MPI_INT16_T, MPI_INT32_T,
                    MPI_INT64_T,           MPI_FLOAT,  MPI_DOUBLE,  MPI_CXX_FLOAT_COMPLEX,
                    MPI_CXX_DOUBLE_COMPLEX}[static_cast<std::size_t>(dtype)];
}

MPI_Op sum_of(DType dtype) { return dtype == DType::boolean ? MPI_LOR : MPI_SUM; }

/// The elements, contiguous. It refuses too many before it copies any.
Array message_of(const Tensor& x) {
  count_of(x.size());
  return kernels::contiguous(xtape::detail::value_of(x));
}

void require_rows(const Shape& shape) {
  if (shape.empty()) {
    fail<ShapeError>("x has rank 0, and so no axis to cut or join; use expand_dims");
  }
}

/// Ends a call whose gradient is `adjoint(g)`, which communicates whether or not it is wanted here.
template <class Adjoint>
Tensor record(Call& call, Array y, bool uses_input, const Adjoint& adjoint) {
  const bool has_gradient = is_floating(y.dtype());
  return call.record(std::move(y), [=](const Tensor& g, Sink& sink) {
    if (has_gradient) {
      Tensor gradient = adjoint(g);
      if (uses_input) {
        sink.add(0, std::move(gradient));
      }
    }
  });
}

Tensor sum_everywhere(const Tensor& x, MPI_Comm communicator, std::uint64_t detail) {
  Call call(kAllReduce, x);
  agree({.op = "all_reduce", .dtype = x.dtype(), .shape = x.shape(), .detail = detail},
        communicator);
  const Array own = message_of(x);
  Array y(x.dtype(), x.shape());
  communicate(communicator, MPI_Allreduce, own.data(), y.data(), count_of(x.size()),
              type_of(x.dtype()), sum_of(x.dtype()));
  return record(call, std::move(y), true,
                [=](const Tensor& g) { return sum_everywhere(g, communicator, detail); });
}

Tensor reduce_everywhere(const Tensor& x, MPI_Comm communicator, Reduce how, std::uint64_t detail) {
  Tensor total =
      sum_everywhere(x, communicator, detail::mixed(detail, static_cast<std::int64_t>(how)));
  return how == Reduce::mean ? std::move(total) / size(communicator) : total;
}

/// The sum on the root, and zeros elsewhere.
Tensor sum_at_root(const Tensor& x, int root, MPI_Comm communicator) {
  Call call(kBroadcast, x);
  agree({.op = "the gradient of broadcast", .dtype = x.dtype(), .shape = x.shape(), .root = root},
        communicator);
  Array y = kernels::zeros(x.dtype(), x.shape());
  communicate(communicator, MPI_Reduce, message_of(x).data(), y.data(), count_of(x.size()),
              type_of(x.dtype()), MPI_SUM, root);
  return record(call, std::move(y), true,
                [=](const Tensor& g) { return broadcast(g, root, communicator); });
}

Tensor sum_pieces(Call& call, const Tensor& x, const Pieces& pieces, MPI_Comm communicator);

Tensor join_pieces(Call& call, const Tensor& x, const Pieces& pieces, MPI_Comm communicator) {
  Array y(x.dtype(), pieces.whole());
  communicate(communicator, MPI_Allgatherv, message_of(x).data(), count_of(x.size()),
              type_of(x.dtype()), y.data(), pieces.counts().data(), pieces.offsets().data(),
              type_of(x.dtype()));
  return record(call, std::move(y), true, [=](const Tensor& g) {
    Call adjoint(kReduceScatter, g);
    agree({.op = "the gradient of all_gather", .dtype = g.dtype(), .shape = pieces.whole()},
          communicator);
    return sum_pieces(adjoint, g, pieces, communicator);
  });
}

Tensor sum_pieces(Call& call, const Tensor& x, const Pieces& pieces, MPI_Comm communicator) {
  Array y(x.dtype(), pieces.piece(rank(communicator)));
  communicate(communicator, MPI_Reduce_scatter, message_of(x).data(), y.data(),
              pieces.counts().data(), type_of(x.dtype()), sum_of(x.dtype()));
  return record(call, std::move(y), true, [=](const Tensor& g) {
    Call adjoint(kAllGather, g);
    agree({.op = "the gradient of reduce_scatter", .dtype = g.dtype(), .shape = pieces.whole()},
          communicator);
    return join_pieces(adjoint, g, pieces, communicator);
  });
}

/// All pieces on the root, and an empty tensor elsewhere.
Tensor join_at_root(const Tensor& x, const Pieces& pieces, int root, MPI_Comm communicator) {
  Call call(kScatter, x);
  agree(
      {.op = "the gradient of scatter", .dtype = x.dtype(), .shape = pieces.whole(), .root = root},
      communicator);
  Array y(x.dtype(), rank(communicator) == root ? pieces.whole() : Shape{0});
  communicate(communicator, MPI_Gatherv, message_of(x).data(), count_of(x.size()),
              type_of(x.dtype()), y.data(), pieces.counts().data(), pieces.offsets().data(),
              type_of(x.dtype()), root);
  return record(call, std::move(y), true,
                [=](const Tensor& g) { return scatter(g, root, communicator); });
}

/// The dtype and shape of the root's tensor.
std::pair<DType, Shape> form_at_root(const Tensor& x, int root, MPI_Comm communicator) {
  std::array<Index, kMaxRank + 2> form{static_cast<Index>(x.dtype()), x.rank()};
  std::ranges::copy(x.shape(), form.begin() + 2);
  communicate(communicator, MPI_Bcast, form.data(), count_of(std::ssize(form)), MPI_INT64_T, root);
  return {static_cast<DType>(form[0]),
          std::span(form).subspan(2, static_cast<std::size_t>(form[1]))};
}

}  // namespace

Tensor all_reduce(const Tensor& x, MPI_Comm communicator, Reduce how) {
  return reduce_everywhere(x, communicator, how, 0);
}

std::vector<Tensor> all_reduce(const TensorList& tensors, MPI_Comm communicator, Reduce how) {
  std::vector<Tensor> flat{zeros({0}, DType::int8)};
  Dims sizes;
  std::uint64_t forms = 0;
  for (const Tensor& x : tensors) {
    flat.push_back(reshape(x, {x.size()}));
    sizes.push_back(x.size());
    for (const Index field :
         kernels::joined({static_cast<Index>(x.dtype()), x.rank()}, x.shape())) {
      forms = detail::mixed(forms, field);
    }
  }
  std::vector<Tensor> totals =
      split(reduce_everywhere(concat(flat), communicator, how, forms), sizes);
  for (std::size_t i = 0; i < totals.size(); ++i) {
    const bool keeps_dtype = how == Reduce::sum || is_floating(tensors[i].dtype());
    totals[i] = reshape(cast(totals[i], keeps_dtype ? tensors[i].dtype() : DType::float64),
                        tensors[i].shape());
  }
  return totals;
}

Tensor broadcast(const Tensor& x, int root, MPI_Comm communicator) {
  Call call(kBroadcast, x);
  agree({.op = "broadcast", .dtype = x.dtype(), .shape = x.shape(), .root = root}, communicator);
  const int count = count_of(x.size());
  const bool is_root = rank(communicator) == root;
  Array y = is_root ? message_of(x) : Array(x.dtype(), x.shape());
  communicate(communicator, MPI_Bcast, y.data(), count, type_of(x.dtype()), root);
  return record(call, std::move(y), is_root,
                [=](const Tensor& g) { return sum_at_root(g, root, communicator); });
}

Tensor all_gather(const Tensor& x, MPI_Comm communicator) {
  Call call(kAllGather, x);
  const Shape any_rows = x.rank() == 0 ? Shape() : kernels::spliced(x.shape(), 0, 1, {-1});
  agree({.op = "all_gather", .dtype = x.dtype(), .shape = any_rows}, communicator);
  require_rows(x.shape());
  std::vector<Index> rows(static_cast<std::size_t>(size(communicator)));
  communicate(communicator, MPI_Allgather, x.shape().data(), 1, MPI_INT64_T, rows.data(), 1,
              MPI_INT64_T);
  return join_pieces(call, x, Pieces(x.shape(), std::move(rows)), communicator);
}

Tensor scatter(const Tensor& x, int root, MPI_Comm communicator) {
  Call call(kScatter, x);
  agree({.op = "scatter", .root = root}, communicator);
  const auto [dtype, shape] = form_at_root(x, root, communicator);
  require_rows(shape);
  const Pieces pieces = Pieces::even(shape, size(communicator));
  const bool is_root = rank(communicator) == root;
  Array y(dtype, pieces.piece(rank(communicator)));
  communicate(communicator, MPI_Scatterv, is_root ? message_of(x).data() : nullptr,
              pieces.counts().data(), pieces.offsets().data(), type_of(dtype), y.data(),
              count_of(y.size()), type_of(dtype), root);
  return record(call, std::move(y), is_root,
                [=](const Tensor& g) { return join_at_root(g, pieces, root, communicator); });
}

Tensor reduce_scatter(const Tensor& x, MPI_Comm communicator) {
  Call call(kReduceScatter, x);
  agree({.op = "reduce_scatter", .dtype = x.dtype(), .shape = x.shape()}, communicator);
  require_rows(x.shape());
  return sum_pieces(call, x, Pieces::even(x.shape(), size(communicator)), communicator);
}

Tensor send_recv(const Tensor& x, int destination, int source, MPI_Comm communicator) {
  Call call(kSendRecv, x);
  agree({.op = "send_recv",
         .dtype = x.dtype(),
         .shape = x.shape(),
         .destination = destination,
         .source = source},
        communicator);
  const int count = count_of(x.size());
  const Array outgoing = message_of(x);
  Array y = kernels::zeros(x.dtype(), x.shape());
  communicate(communicator, [&](MPI_Comm among) {
    return MPI_Sendrecv(outgoing.data(), count, type_of(x.dtype()), destination, kTag, y.data(),
                        count, type_of(x.dtype()), source, kTag, among, MPI_STATUS_IGNORE);
  });
  return record(call, std::move(y), true, [=, back = source, forth = destination](const Tensor& g) {
    return send_recv(g, back, forth, communicator);
  });
}

}  // namespace xtape::mpi
