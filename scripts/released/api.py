"""The public API of a release must hold, with all features and with none."""

import subprocess
import tempfile
from pathlib import Path

from package import ROOT, Package

JSON_FLAGS = ["-Zunstable-options", "--output-format=json", "--cap-lints=allow"]
# By these, cargo-semver-checks tells which traits are sealed.
PRIVATE_ITEMS = ["--document-private-items", "--document-hidden-items"]


def rustdoc_json(package: Package, arguments: list[str], today: Package, scratch: Path) -> Path:
    # Both packages have one name and version. With a new folder, neither passes for the other.
    results = Path(tempfile.mkdtemp(dir=scratch))
    rustdoc = Path(__file__).resolve().with_name("unstable-rustdoc")
    subprocess.run(
        ["cargo", "rustdoc", "--locked", "-p", "kmeta", "--lib", *arguments],
        cwd=package.folder,
        env={**today.sharing_builds(results), "RUSTDOC": str(rustdoc)},
        check=True,
    )
    return results / "doc/kmeta.json"


def breaks_semver(old: Path, new: Path) -> bool:
    # Left to the version numbers, it would let 0.2.0 break anything.
    command = ["cargo", "semver-checks", "--release-type=minor"]
    return subprocess.call([*command, f"--baseline-rustdoc={old}", f"--current-rustdoc={new}"]) != 0


def lost_signatures(old: Path, new: Path) -> list[str]:
    """cargo-semver-checks compares no types, so it misses a changed argument, result or field."""
    command = ["cargo", "public-api", "--color=never", "--omit=blanket-impls,auto-trait-impls"]
    diff = subprocess.check_output([*command, "diff", old, new], text=True)
    if "Removed items" not in diff:
        raise ValueError(f"cargo-public-api gave no diff:\n{diff}")
    harmless = (ROOT / "tests/released/harmless.txt").read_text().splitlines()
    lost = [line.removeprefix("-") for line in diff.splitlines() if line.startswith("-")]
    return [signature for signature in lost if signature not in harmless]


def problems(release: Package, today: Package, scratch: Path) -> list[str]:
    def old_and_new(*arguments: str) -> list[Path]:
        return [rustdoc_json(each, list(arguments), today, scratch) for each in (release, today)]

    found = []
    for features in ["--all-features", "--no-default-features"]:
        if breaks_semver(*old_and_new(features, "--", *JSON_FLAGS, *PRIVATE_ITEMS)):
            found.append(f"with {features}, cargo-semver-checks fails; see above")
        lost = lost_signatures(*old_and_new(features, "--", *JSON_FLAGS))
        found += [f"with {features}, this changed or went: {signature}" for signature in lost]
    return found
