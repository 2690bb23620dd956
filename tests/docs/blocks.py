"""Compiles every C++ block of the manual. The arguments are the compiler and its flags.

A block with `main` is a whole program. Any other may use every public header and the names of context.h. A piece of a
file, which the build compiles, is compared with that file instead.
"""

import re
import subprocess
import sys

from manual import BLOCK, PAGES, ROOT

# What cannot stand inside a function: an include, or a function.
OUTER = re.compile(
    r"^#include.*\n|^(?!for|if|while|switch)[\w:<>&*, ]+ \w+\([^;{]*\) \{(?:.*\}\n|(?s:.*?)\n\}\n)", re.M
)


def compiles(code: str) -> bool:
    command = [*sys.argv[1:], "-std=c++20", "-fsyntax-only", f"-I{ROOT}", "-xc++", "-"]
    return subprocess.run(command, input=code, text=True, check=False).returncode == 0


def unindented(code: str) -> str:
    return re.sub(r"^ +", "", code, flags=re.MULTILINE)


def wrapped(code: str, place: str, number: int) -> str:
    """The block in a namespace of its own, with its statements in a function, and on the lines that its page has."""
    outer = OUTER.findall(code)
    includes = "".join(piece for piece in outer if piece.startswith("#"))
    functions = "".join(piece for piece in outer if not piece.startswith("#"))
    statements = OUTER.sub(lambda piece: "\n" * piece[0].count("\n"), code)
    return f"{place}{includes}namespace block{number} {{\n{functions}void run() {{\n{place}{statements}}}}}\n"


results = []
fragments = [f"#include <paddle_dp/{path.name}>\n" for path in ROOT.glob("*/include/paddle_dp/*.h")]
fragments.append('#include "tests/docs/context.h"\n')
blocks = 0
for page in PAGES:
    text = page.read_text()
    for block in BLOCK.finditer(text):
        if block["language"].lower() not in ("cpp", "c++", "cc", "cxx"):
            continue
        blocks += 1
        line = text.count("\n", 0, block.start("code")) + 1
        place = f'#line {line} "{page.relative_to(ROOT)}"\n'
        if block["source"]:
            results.append(unindented(block["code"]) in unindented((ROOT / block["source"]).read_text()))
            if not results[-1]:
                print(f"{page.relative_to(ROOT)}:{line}: this is not a piece of {block['source']}")
        elif "int main(" in block["code"]:
            results.append(compiles(place + block["code"]))
        else:
            fragments.append(wrapped(block["code"], place, blocks))
results.append(compiles("".join(fragments)))
print(f"{blocks} blocks of C++")
sys.exit(blocks == 0 or not all(results))
