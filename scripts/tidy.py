"""Runs clang-tidy on all cores, passing over files that passed before and have not changed."""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shoal" / "tidy"
# The commands are GCC's, and so are some of their flags. Warnings are the compiler's business.
TIDY = ["clang-tidy", "--quiet", "--extra-arg=-w", "--extra-arg=-Qunused-arguments"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest_of(path: Path) -> str:
    """The same in any checkout, also for a unit that names its sources by their whole paths."""
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


def units_of(build: Path) -> dict[Path, tuple[str, set[Path]]]:
    """For each file that the build compiled: a digest of all that its verdict depends on, and the
    files that it includes. A unit may stand for all the sources of a folder."""
    setup = [output_of("clang-tidy", "--version"), digest_of(ROOT / ".clang-tidy"), *TIDY]
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    found = {}
    # A paragraph for each object file: a heading, the source, and all that it includes.
    for paragraph in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        heading, *lines = paragraph.strip().split("\n")
        files = [Path(os.path.normpath(build / line.strip())) for line in lines]
        if heading.endswith("(VALID)") and files and files[0] in commands:
            parts = [*setup, commands[files[0]].replace(str(ROOT), ""), *map(digest_of, files)]
            found[files[0]] = hashlib.sha256("\n".join(parts).encode()).hexdigest(), set(files)
    return found


def check(build: Path, source: Path, fingerprint: str | None) -> bool:
    if fingerprint and (PASSED / fingerprint).exists():
        return True
    run = subprocess.run([*TIDY, "-p", build, source], capture_output=True, text=True, check=False)
    if run.returncode != 0:
        print(run.stdout or run.stderr, end="", flush=True)
    elif fingerprint:
        (PASSED / fingerprint).touch()
    return run.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder that is up to date")
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    PASSED.mkdir(parents=True, exist_ok=True)
    sources = {source.resolve() for source in arguments.sources}
    units = {unit: known for unit, known in units_of(build).items() if known[1] & sources}
    uncompiled = sources.difference(*(files for _, files in units.values()))
    work = {unit: digest for unit, (digest, _) in units.items()} | dict.fromkeys(uncompiled)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda unit: check(build, unit, work[unit]), work))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} units are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
