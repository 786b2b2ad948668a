"""Each example of a release must compile as a user's crate would: with only its own features."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from package import Package


def source_of(main: Path) -> str:
    files = main.parent.rglob("*.rs") if main.name == "main.rs" else [main]
    return "\n".join(file.read_text() for file in files)


def other_crates(source: str, release: Package) -> list[str]:
    """The manifest's lines for those of the release's dependencies that `source` names."""
    named: dict[str, list[dict[str, Any]]] = {}
    for dependency in release.dependencies:
        name = dependency["rename"] or dependency["name"]
        if re.search(rf"\b{name.replace('-', '_')}::", source):
            named.setdefault(name, []).append(dependency)
    lines = []
    # A crate can be both a dependency and a dev-dependency.
    for name, uses in named.items():
        features = sorted({feature for use in uses for feature in use["features"]})
        defaults = any(use["uses_default_features"] for use in uses)
        lines.append(
            f'{name} = {{ package = "{uses[0]["name"]}", version = "{uses[0]["req"]}", '
            f"default-features = {json.dumps(defaults)}, features = {json.dumps(features)} }}"
        )
    return lines


def manifest(example: dict[str, Any], release: Package, today: Package) -> str:
    path = json.dumps(str(today.folder))
    features = json.dumps(example.get("required-features", []))
    lines = [
        "[workspace]",
        "[package]",
        f'name = "released-{example["name"]}"',
        f'edition = "{example["edition"]}"',
        # As ours, or no dependency's build could be reused.
        "[profile.dev]",
        'debug = "line-tables-only"',
        "[[bin]]",
        f'name = "{example["name"]}"',
        f"path = {json.dumps(example['src_path'])}",
        "[dependencies]",
        f"kmeta = {{ path = {path}, default-features = false, features = {features} }}",
        *other_crates(source_of(Path(example["src_path"])), release),
    ]
    return "\n".join(lines)


def problems(release: Package, today: Package, scratch: Path) -> list[str]:
    examples = [target for target in release.targets if target["kind"] == ["example"]]
    if not examples:
        return ["no example was found"]
    found = []
    for example in examples:
        crate = scratch / "examples" / example["name"]
        crate.mkdir(parents=True)
        (crate / "Cargo.toml").write_text(manifest(example, release, today))
        shutil.copy(today.folder / "Cargo.lock", crate)
        environment = today.sharing_builds(crate / "target")
        if subprocess.call(["cargo", "check"], cwd=crate, env=environment) != 0:
            found.append(f"the example `{example['name']}` doesn't compile; see above")
    return found
