"""tidy.py BUILD [--all | REGEX]: runs clang-tidy on the sources that a change can affect.

Those are the ones that differ from the base, and one includer of each header that does. The base
is `XTAPE_LINT_BASE`, or else the commit before those that the upstream branch lacks, or else the
last commit but one.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

INCLUDE = re.compile(r'^#include [<"](.*)[>"]', re.MULTILINE)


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
    folders = [path.parent, *Path.cwd().glob("*/include")]
    names = INCLUDE.findall(path.read_text(encoding="utf-8"))
    direct = {(f / name).resolve() for name in names for f in folders if (f / name).is_file()}
    return frozenset(direct.union(*map(included_by, direct)))


def affected(sources: list[Path], changed: set[Path]) -> list[Path]:
    chosen = [source for source in sources if source in changed]
    for header in sorted(changed):
        if not any(header in included_by(source) for source in chosen):
            chosen += [source for source in sources if header in included_by(source)][:1]
    return chosen


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    commands = json.loads((build / "compile_commands.json").read_bytes())
    paths = {(build / command["file"]).resolve() for command in commands}
    sources = sorted(path for path in paths if not path.is_relative_to(build))
    if sys.argv[2:] not in ([], ["--all"]):
        sources = [source for source in sources if re.search(sys.argv[2], str(source))]
    elif not sys.argv[2:] and (changed := changed_files()) is not None:
        sources = affected(sources, changed)
    print(f"clang-tidy: {len(sources)} of {len(paths)} sources", file=sys.stderr)

    def is_clean(source: Path) -> bool:
        command = ["clang-tidy", "--quiet", "-p", str(build), str(source)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        print(done.stdout + (done.stderr if done.returncode != 0 else ""), end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(is_clean, sources))) else 1


if __name__ == "__main__":
    sys.exit(main())
