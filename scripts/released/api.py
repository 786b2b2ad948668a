"""The public API of a release must hold, with all features and with none."""

import json
import subprocess
import tempfile
from pathlib import Path

import signatures
from package import Package

RUSTDOC_FLAGS = [
    "-Zunstable-options",
    "--output-format=json",
    "--document-private-items",
    "--document-hidden-items",
    "--cap-lints=allow",
]


def rustdoc_json(package: Package, features: str, today: Package, scratch: Path) -> Path:
    # Both packages have one name and version. With a new folder, neither passes for the other.
    results = Path(tempfile.mkdtemp(dir=scratch))
    rustdoc = Path(__file__).resolve().with_name("unstable-rustdoc")
    subprocess.run(
        ["cargo", "rustdoc", "--locked", "-p", "kmeta", "--lib", features, "--", *RUSTDOC_FLAGS],
        cwd=package.folder,
        env={**today.sharing_builds(results), "RUSTDOC": str(rustdoc)},
        check=True,
    )
    return results / "doc/kmeta.json"


def problems(release: Package, today: Package, scratch: Path) -> list[str]:
    found = []
    for features in ["--all-features", "--no-default-features"]:
        old = rustdoc_json(release, features, today, scratch)
        new = rustdoc_json(today, features, today, scratch)
        # Left to the version numbers, it would let 0.2.0 break anything.
        command = ["cargo", "semver-checks", "--release-type=minor"]
        if subprocess.call([*command, f"--baseline-rustdoc={old}", f"--current-rustdoc={new}"]):
            found.append(f"with {features}, cargo-semver-checks fails; see above")
        lost = signatures.lost(json.loads(old.read_text()), json.loads(new.read_text()))
        found += [f"with {features}, this changed or went: {signature}" for signature in lost]
    return found
