"""tidy.py BUILD [--all | REGEX]: runs clang-tidy on the units that a change can affect.

A unit is all the sources of one target, so that their headers are read once. It takes those with a
source that differs from the base, and one includer of each header that does. The base is
`XTAPE_LINT_BASE`, or else the commit before those that the upstream branch lacks, or else the last
commit but one.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

INCLUDE = re.compile(r'^#include ?[<"](.*)[>"]', re.MULTILINE)


def git(*arguments: str) -> list[str] | None:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, check=False)
    return done.stdout.splitlines() if done.returncode == 0 else None


def changed_files() -> set[Path] | None:
    """Nothing if there is no base to compare with, or if the checks themselves have changed."""
    is_ahead = git("rev-list", "@{upstream}..HEAD")
    base = os.environ.get("XTAPE_LINT_BASE") or ("@{upstream}" if is_ahead else "HEAD~1")
    names = git("diff", "--name-only", "--merge-base", base)
    if names is None or ".clang-tidy" in names:
        return None
    names += git("ls-files", "--others", "--exclude-standard") or []
    return {Path(name).resolve() for name in names}


@cache
def included_by(path: Path) -> frozenset[Path]:
    folders = [path.parent, Path("include"), *Path.cwd().glob("*/in[ct]*")]
    names = INCLUDE.findall(path.read_text(encoding="utf-8"))
    direct = {(f / name).resolve() for name in names for f in folders if (f / name).is_file()}
    return frozenset(direct.union(*map(included_by, direct)))


def files_of(unit: Path) -> frozenset[Path]:
    return included_by(unit) | {unit}


def affected(units: list[Path], changed: set[Path]) -> list[Path]:
    chosen: list[Path] = []
    for path in sorted(changed, key=lambda each: (each.suffix != ".cpp", each)):
        if not any(path in files_of(unit) for unit in chosen):
            chosen += [unit for unit in units if path in files_of(unit)][:1]
    return chosen


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    commands = json.loads((build / "compile_commands.json").read_bytes())
    paths = {(build / command["file"]).resolve() for command in commands}
    # The docs' samples are generated, and are written to be short.
    units = sorted(path for path in paths if "samples" not in path.name)
    if sys.argv[2:] not in ([], ["--all"]):
        units = [u for u in units if any(re.search(sys.argv[2], str(f)) for f in files_of(u))]
    elif not sys.argv[2:] and (changed := changed_files()) is not None:
        units = affected(units, changed)
    units.sort(key=lambda unit: -len(files_of(unit)))  # The longest start first.
    print(f"clang-tidy: {len(units)} of {len(paths)} units", file=sys.stderr)

    def is_clean(unit: Path) -> bool:
        options = ["--quiet", "--config-file=.clang-tidy", "--checks=-bugprone-suspicious-include"]
        command = ["clang-tidy", *options, "-p", str(build), str(unit)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        print(done.stdout + (done.stderr if done.returncode != 0 else ""), end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(is_clean, units))) else 1


if __name__ == "__main__":
    sys.exit(main())
