"""The kmeta package in some folder, as cargo sees it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]


class Package:
    def __init__(self, folder: Path) -> None:
        command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
        metadata = json.loads(subprocess.check_output(command, cwd=folder))
        (package,) = (member for member in metadata["packages"] if member["name"] == "kmeta")
        self.folder = folder
        self.target_folder: str = metadata["target_directory"]
        self.features: dict[str, list[str]] = package["features"]
        self.dependencies: list[dict[str, Any]] = package["dependencies"]
        self.targets: list[dict[str, Any]] = package["targets"]

    @classmethod
    def at_commit(cls, commit: str, folder: Path) -> Self:
        archive = subprocess.run(
            ["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=False
        )
        if archive.returncode != 0:
            sys.exit(
                f"git can't read the released commit {commit}, so nothing was checked.\n"
                "This needs a clone that has it; in a shallow one, run `git fetch --unshallow`."
            )
        folder.mkdir()
        # -m: with the commit's file times, cargo could take an earlier build for fresh.
        subprocess.run(["tar", "-xm"], cwd=folder, input=archive.stdout, check=True)
        return cls(folder)

    def sharing_builds(self, results: Path) -> dict[str, str]:
        """An environment in which cargo reuses our dependencies, but leaves our results alone."""
        return {
            **os.environ,
            "CARGO_BUILD_BUILD_DIR": self.target_folder,
            "CARGO_TARGET_DIR": str(results),
        }
