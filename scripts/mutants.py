#!/usr/bin/env python3
"""Shows that the loom models can fail.

Applies each change of loom_tests/mutants.toml to a scratch copy, one at a time, and expects the
model named with it to fail. With arguments, only the changes whose descriptions contain one.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STRONG_ORDERING = re.compile(r"Ordering::(Acquire|Release|AcqRel|SeqCst)")
SECONDS_PER_RUN = 600


@dataclass(frozen=True)
class Mutant:
    what: str
    file: str
    model: str
    edits: list[list[str]]
    survives_because: str = ""

    def apply(self, source: str) -> str:
        for old, new in self.edits:
            if source.count(old) != 1:
                sys.exit(f"{self.what}: {old!r} must occur exactly once in {self.file}")
            source = source.replace(old, new)
        return source


def check_every_ordering_is_weakened(mutants: list[Mutant]) -> None:
    for path in sorted((ROOT / "src").rglob("*.rs")):
        file = path.relative_to(ROOT).as_posix()
        edited = [old for mutant in mutants if mutant.file == file for old, _ in mutant.edits]
        weakened = [
            line for old in edited for line in old.splitlines() if STRONG_ORDERING.search(line)
        ]
        for number, line in enumerate(path.read_text().splitlines(), start=1):
            if STRONG_ORDERING.search(line) and not any(old in line for old in weakened):
                sys.exit(f"{file}:{number}: no mutant weakens this ordering")


def passes(scratch: Path, models: list[str]) -> bool:
    # In the checkout's own folder, cargo would later take the last mutant for a fresh build.
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "mutants"
    settings = {"CARGO_TARGET_DIR": str(target), "CARGO_INCREMENTAL": "1", "RUST_BACKTRACE": "0"}
    run = subprocess.run(
        [scratch / "scripts/loom", *models],
        env={**os.environ, **settings},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=SECONDS_PER_RUN,
        check=False,
    )
    # A change that doesn't compile, or a model that doesn't exist, must not count as caught.
    started = re.search(r"^running (\d+) tests?$", run.stdout, re.MULTILINE)
    if not started or int(started[1]) != len(models):
        sys.exit(f"could not run {models}:\n{run.stdout}")
    return run.returncode == 0


def is_as_expected(scratch: Path, mutant: Mutant) -> bool:
    path = scratch / mutant.file
    source = path.read_text()
    path.write_text(mutant.apply(source))
    survived = passes(scratch, [mutant.model])
    path.write_text(source)
    reason = f" ({mutant.survives_because})" if mutant.survives_because else ""
    print(f"{'survived' if survived else 'caught':9}{mutant.what}{reason}", flush=True)
    return survived == bool(mutant.survives_because)


def main() -> None:
    table = tomllib.loads((ROOT / "loom_tests/mutants.toml").read_text())
    mutants = [Mutant(**entry) for entry in table["mutant"]]
    check_every_ordering_is_weakened(mutants)
    for mutant in mutants:
        mutant.apply((ROOT / mutant.file).read_text())
    mutants = [m for m in mutants if any(word in m.what for word in sys.argv[1:] or [""])]

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder) / "kmeta"
        shutil.copytree(ROOT, scratch, ignore=shutil.ignore_patterns("target", ".git", "fuzz"))
        if not passes(scratch, sorted({mutant.model for mutant in mutants})):
            sys.exit("the models fail on the unchanged code")
        surprises = [mutant for mutant in mutants if not is_as_expected(scratch, mutant)]
    print(f"{len(mutants) - len(surprises)} passed, {len(surprises)} failed")
    sys.exit(1 if surprises else 0)


if __name__ == "__main__":
    main()
