"""Turns the C++ samples of Markdown files into one program that runs them all.

A sample with a `main` is a program. Any other is the body of a function, and may use `Tensor`.
"""

import re
import sys
from pathlib import Path

SAMPLE = re.compile(r"^```cpp\n(.*?)^```", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)


def main() -> None:
    includes = {"#include <xtape/xtape.hpp>"}
    definitions: list[str] = []
    for path in map(Path, sys.argv[1:]):
        text = path.read_text(encoding="utf-8")
        for match in SAMPLE.finditer(text):
            includes.update(INCLUDE.findall(match[1]))
            line = text.count("\n", 0, match.start(1)) + 1
            code = f'#line {line} "{path.name}"\n{INCLUDE.sub("", match[1])}'
            if "int main()" in code:
                code = code.replace("int main()", "void run()")
            else:
                code = f"using xtape::Tensor;\nvoid run() {{\n{code}}}\n"
            definitions.append(f"namespace sample{len(definitions)} {{\n{code}}}")
    calls = "".join(f"sample{number}::run();\n" for number in range(len(definitions)))
    print(*sorted(includes), *definitions, f"int main() {{\n{calls}}}", sep="\n")


if __name__ == "__main__":
    main()
