"""Runs clang-tidy on all the project's C++, and its slow analyzer on the product's sources in the last commit."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MOST_ANALYZED = 6


def own_sources(unit: Path, build: Path) -> list[Path]:
    """The sources in a translation unit, which may be a unity batch, less generated ones."""
    included = re.findall(r'#include "(.*)"', unit.read_text()) if "Unity" in unit.parts else [unit]
    return [path for path in map(Path, included) if path.suffix == ".cc" and not path.is_relative_to(build)]


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    log = subprocess.check_output(["git", "log", "-1", "--name-only", "--format=", "--", ".", ":!tests"], text=True)
    changed = {Path(name).resolve() for name in log.splitlines()}
    units: dict[str, dict[str, str]] = {}
    analyzed: dict[str, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for source in own_sources(Path(entry["file"]), build):
            units[entry["file"]] = entry
            if source in changed and len(analyzed) < MOST_ANALYZED:
                analyzed[str(source)] = {
                    **entry,
                    "file": str(source),
                    "command": entry["command"].replace(entry["file"], str(source)),
                }
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list((analyzed | units).values())))

    def passes(arguments: list[str]) -> bool:
        # Warnings are the build's to give.
        command = ["clang-tidy", "--quiet", "-p", str(database), "--extra-arg=-w", *arguments]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        print(run.stdout + run.stderr if run.returncode != 0 else "", end="", flush=True)
        return run.returncode == 0

    analyzer = "--checks=-*,clang-analyzer-core.*,clang-analyzer-deadcode.*"
    jobs = [[analyzer, source] for source in analyzed] + [[unit] for unit in units]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, jobs))
    print(f"clang-tidy: {sum(results)} of {len(results)} runs are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
