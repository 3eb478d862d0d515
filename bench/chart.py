"""Draws the ratios to the peers."""

from pathlib import Path

from measure import Results, ratio_of
from targets import TARGETS


def draw(results: Results, path: Path) -> None:
    from matplotlib import pyplot  # Only this part of the driver needs it.

    rows = [
        (f"{name}  vs {beside}", ratio, goal)
        for name, beside, goal in TARGETS
        if "/" not in beside and goal >= 0.9 and (ratio := ratio_of(results, name, beside))
    ]
    labels, ratios, goals = zip(*reversed(rows), strict=True)
    figure, axes = pyplot.subplots(figsize=(8, 1.2 + 0.2 * len(rows)), layout="constrained")
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color="#7fb0dd", label="measured")
    axes.scatter(goals, labels, marker="|", s=130, color="black", zorder=3, label="target")
    for label, ratio, goal in zip(labels, ratios, goals, strict=True):
        axes.text(1.08 * max(ratio, goal), label, f"{ratio:.3g}×", va="center", fontsize=8)
    axes.set(
        xscale="log", xlim=(min(0.5, 0.8 * min(ratios)), 3 * max(ratios)), ylim=(-1, len(rows))
    )
    axes.set_xlabel("times as fast as the peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)
