"""For each workload with a target: the peer, and how many times as fast xtape should be."""

ARRAY_OPS = {
    **dict.fromkeys(("gather", "scatter", "pad", "strided_slice"), 1.3),
    **dict.fromkeys(("concat", "split", "pack", "transpose"), 1.2),
}

TARGETS: dict[str, tuple[str, float]] = {
    "rosenbrock/1000": ("cppad", 3),
    "scalar_ode/10000": ("cppad", 2.5),
    "small_vector/1000": ("libtorch", 150),
    "elementwise/100": ("libtorch", 30),
    "elementwise/10000": ("libtorch", 2),
    "elementwise/1000000": ("libtorch", 2),
    "heat_1d/500": ("libtorch", 12),
    "heat_2d/100": ("libtorch", 3),
    "sparse_add/1000000": ("libtorch", 3),
    "mlp/64": ("libtorch", 1),
    **{f"{op}/64": ("libtorch", 20) for op in ARRAY_OPS},
    **{f"{op}/1000000": ("libtorch", ratio) for op, ratio in ARRAY_OPS.items()},
    **{f"untracked_{op}/10000": ("xtensor", 1) for op in ("mul", "exp", "tanh")},
}
