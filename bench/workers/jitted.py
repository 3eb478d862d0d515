"""The compiled workloads in JAX's `jit`, on one core. It takes the options of a worker."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ["JAX_ENABLE_X64"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import jax  # noqa: E402
import numpy  # noqa: E402
from jax import lax  # noqa: E402
from jax import numpy as jnp  # noqa: E402
from protocol import report, serve  # noqa: E402

Array = Any
Workload = tuple[Callable[..., Any], list[Array]]


def wave(phase: float, *shape: int) -> Array:
    return (0.5 + 0.4 * numpy.sin(0.37 * numpy.arange(numpy.prod(shape)) + phase)).reshape(shape)


def with_gradients(f: Callable[..., Array], *x: Array) -> Workload:
    return jax.value_and_grad(f, tuple(range(len(x)))), list(x)


def elementwise(n: int) -> Workload:
    def f(x: Array, w: Array, b: Array) -> Array:
        return jnp.sum(jnp.tanh(x * w + b) * jnp.exp(-jnp.square(x)))

    return with_gradients(f, wave(0, n), wave(1, n), wave(2, n))


def small_vector(steps: int) -> Workload:
    def f(y: Array, a: Array, b: Array) -> Array:
        return jnp.sum(lax.fori_loop(0, steps, lambda _, v: v + 1e-3 * (a * v - v * v * b), y))

    return with_gradients(f, wave(0, 8), wave(1, 8), wave(2, 8))


def heat_1d(steps: int) -> Workload:
    def f(start: Array, k: Array) -> Array:
        def step(_: int, u: Array) -> Array:
            return u.at[1:-1].add(k * (u[2:] - 2 * u[1:-1] + u[:-2]))

        return jnp.sum(jnp.square(lax.fori_loop(0, steps, step, start)))

    return with_gradients(f, wave(0, 1000), wave(1, 998) / 4)


def heat_2d(steps: int) -> Workload:
    def f(start: Array, k: Array) -> Array:
        def step(_: int, u: Array) -> Array:
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            return u.at[1:-1, 1:-1].add(k * (around - 4 * u[1:-1, 1:-1]))

        return jnp.sum(jnp.square(lax.fori_loop(0, steps, step, start)))

    return with_gradients(f, wave(0, 128, 128), wave(1, 126, 126) / 4)


def hierarchical(n: int) -> Workload:
    def f(q: Array) -> Array:
        misses = (wave(1, n - 2) - q[0] - jnp.exp(q[1]) * q[2:]) / (1 + wave(2, n - 2))
        return -0.5 * (jnp.sum(jnp.square(q)) + jnp.sum(jnp.square(misses)))

    return with_gradients(f, wave(0, n))


def hessian(n: int) -> Workload:
    def f(x: Array) -> Array:
        return jnp.sum(100 * jnp.square(x[1:] - jnp.square(x[:-1])) + jnp.square(1 - x[:-1]))

    return lambda x: (None, [jax.hessian(f)(x)]), [wave(0, n)]


SIZES = {
    elementwise: [100, 10_000, 1_000_000],
    small_vector: [1000],
    heat_1d: [500],
    heat_2d: [100],
    hierarchical: [10],
    hessian: [100],
}


def timed(prepare: Callable[[int], Workload], size: int) -> dict[str, Any]:
    workload = prepare(size)
    compiled = jax.jit(workload[0])
    inputs = [[jnp.asarray(x * scale) for x in workload[1]] for scale in (1, 1 + 2**-30)]
    numbers = numpy.concatenate([numpy.ravel(g) for g in compiled(*inputs[0])[1]])
    times = []
    for _ in range(3):
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < 0.05:
            compiled(*inputs[calls % 2])[1][0].block_until_ready()
            calls += 1
        times.append((time.perf_counter() - start) / calls)
    return report(min(times), numbers)


if __name__ == "__main__":
    serve(
        {
            f"compiled_{prepare.__name__}/{size}": partial(timed, prepare, size)
            for prepare, sizes in SIZES.items()
            for size in sizes
        }
    )
