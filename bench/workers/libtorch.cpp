#include <torch/csrc/autograd/autograd.h>
#include <torch/types.h>

#include "scalar_workloads.hpp"

namespace bench {
namespace {

using torch::Tensor;
using Tensors = std::vector<Tensor>;

Vector numbers(const Tensors& gradients) {
  Vector all;
  for (const Tensor& gradient : gradients) {
    const Tensor flat = gradient.to(torch::kFloat64).contiguous();
    all.insert(all.end(), flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel());
  }
  return all;
}

Tensor data(const std::vector<Index>& shape, double phase) {
  return torch::tensor(wave(c10::multiply_integers(shape), phase), torch::kFloat64).reshape(shape);
}

Tensors leaves(Tensors x) {
  for (Tensor& source : x) {
    source = source.clone().requires_grad_();
  }
  return x;
}

template <class F>
auto gradient_step(F f, const Tensors& given) {
  return [f, x = leaves(given)] { return torch::autograd::grad({f(x)}, x); };
}

/// The step that runs an op, and pulls a given cotangent back through it.
template <class F>
auto op_step(F op, const Tensors& given) {
  Tensors cotangents{op(given)};
  for (Tensor& cotangent : cotangents) {
    cotangent = data(cotangent.sizes().vec(), 9);
  }
  return [=, x = leaves(given)] { return torch::autograd::grad(Tensors{op(x)}, x, cotangents); };
}

void add_workloads() {
  add("rosenbrock", {1000}, numbers,
      [](Index n) { return gradient_step(rosenbrock<Tensors>, data({n}, 0).unbind()); });
  add("scalar_ode", {10'000}, numbers, [](Index n) {
    return gradient_step([=](const Tensors& x) { return scalar_ode(x[0], x[1], n); },
                         torch::tensor({0.5, 0.3}, torch::kFloat64).unbind());
  });
  add("small_vector", {1000}, numbers, [](Index n) {
    return gradient_step([=](const Tensors& x) { return small_vector(x[0], x[1], x[2], n).sum(); },
                         {data({8}, 0), data({8}, 1), data({8}, 2)});
  });
  add("elementwise", {100, 10'000, 1'000'000}, numbers, [](Index n) {
    return gradient_step(
        [](const Tensors& x) { return (tanh((x[0] * x[1]) + x[2]) * exp(-square(x[0]))).sum(); },
        {data({n}, 0), data({n}, 1), data({n}, 2)});
  });
  add("heat_1d", {500}, numbers, [](Index steps) {
    const auto heat = [=](const Tensors& x) {
      const Tensor u = x[0].clone();
      for (Index i = 0; i < steps; ++i) {
        u.slice(0, 1, -1) += x[1] * (u.slice(0, 2) - (2.0 * u.slice(0, 1, -1)) + u.slice(0, 0, -2));
      }
      return square(u).sum();
    };
    return gradient_step(heat, {data({1000}, 0), data({998}, 1) / 4});
  });
  add("heat_2d", {100}, numbers, [](Index steps) {
    const auto heat = [=](const Tensors& x) {
      const Tensor u = x[0].clone();
      const auto at = [&](Index row, Index column) {
        return u.narrow(0, row, 126).narrow(1, column, 126);
      };
      for (Index i = 0; i < steps; ++i) {
        at(1, 1) += x[1] * (at(2, 1) + at(0, 1) + at(1, 2) + at(1, 0) - (4.0 * at(1, 1)));
      }
      return square(u).sum();
    };
    return gradient_step(heat, {data({128, 128}, 0), data({126, 126}, 1) / 4});
  });
  add("sparse_add", {1'000'000}, numbers, [](Index n) {
    const auto patterns = sparse_patterns(n);
    const auto indices = [&](int side) {
      return torch::tensor(patterns[side]).reshape({n, 2}).t().contiguous();
    };
    const auto sum = [places = std::array{indices(0), indices(1)}](const Tensors& x) {
      const auto sparse = [&](int side) {
        return at::_sparse_coo_tensor_unsafe(places[side], x[side], {kSparseSide, kSparseSide},
                                             torch::kFloat64, true);
      };
      return (sparse(0) + sparse(1)).coalesce().values();
    };
    return op_step(sum, {data({n}, 0), data({n}, 1)});
  });
  add("mlp", {64}, numbers, [](Index batch) {
    const auto single = [](const std::vector<Index>& shape, double phase) {
      return ((data(shape, phase) - 0.5) / 4).to(torch::kFloat32);
    };
    const auto loss = [x = single({batch, 784}, 0),
                       labels = torch::tensor(random_indices(batch, 10))](const Tensors& w) {
      return torch::cross_entropy_loss(addmm(w[3], relu(addmm(w[1], x, w[0])), w[2]), labels);
    };
    return gradient_step(
        loss, {single({784, 128}, 1), single({128}, 2), single({128, 10}, 3), single({10}, 4)});
  });
}

void add_array_ops() {
  const std::vector<Index> sizes{64, 1'000'000};
  add("gather", sizes, numbers, [](Index n) {
    return op_step([at = torch::tensor(random_indices(n, n))](
                       const Tensors& x) { return x[0].index_select(0, at); },
                   {data({n}, 0)});
  });
  add("scatter", sizes, numbers, [](Index n) {
    return op_step([at = torch::tensor(random_indices(n, n))](
                       const Tensors& x) { return zeros_like(x[0]).index_add_(0, at, x[0]); },
                   {data({n}, 0)});
  });
  add("pad", sizes, numbers, [](Index n) {
    return op_step([](const Tensors& x) { return constant_pad_nd(x[0], {2, 1, 1, 2}); },
                   {data({side_of(n), side_of(n)}, 0)});
  });
  add("strided_slice", sizes, numbers, [](Index n) {
    return op_step([n](const Tensors& x) { return x[0].slice(0, 1, n, 2); }, {data({n}, 0)});
  });
  add("concat", sizes, numbers, [](Index n) {
    return op_step([](const Tensors& x) { return torch::cat(x); },
                   {data({n / 2}, 0), data({n / 2}, 1)});
  });
  add("split", sizes, numbers, [](Index n) {
    return op_step([](const Tensors& x) { return x[0].chunk(2); }, {data({n}, 0)});
  });
  add("pack", sizes, numbers, [](Index n) {
    return op_step([](const Tensors& x) { return torch::stack(x); },
                   {data({n / 2}, 0), data({n / 2}, 1)});
  });
  add("transpose", sizes, numbers, [](Index n) {
    return op_step([](const Tensors& x) { return x[0].t(); }, {data({side_of(n), side_of(n)}, 0)});
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::add_workloads();
  bench::add_array_ops();
  return bench::run(argc, argv);
}
