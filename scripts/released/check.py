#!/usr/bin/env python3
"""Fails if the library breaks the API, the features or the examples of a released commit.

The commits are in tests/released/commits. It needs cargo-semver-checks and cargo-public-api:
`.ci/run released` installs those and runs this.
"""

import sys
import tempfile
from pathlib import Path

import api
import features
from package import ROOT, Package

import examples


def released_commits() -> list[str]:
    commits = (ROOT / "tests/released/commits").read_text().split()
    if not commits:
        sys.exit("tests/released/commits is empty")
    return commits


def main() -> None:
    today = Package(ROOT)
    problems = []
    for commit in released_commits():
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            release = Package.at_commit(commit, scratch / "release")
            found = features.problems(release, today)
            found += api.problems(release, today, scratch)
            found += examples.problems(release, today, scratch)
        problems += [f"{commit[:7]}: {problem}" for problem in found]
    if problems:
        sys.exit("\n".join(["These break a release:", *problems]))
    print("No release is broken.")


if __name__ == "__main__":
    main()
