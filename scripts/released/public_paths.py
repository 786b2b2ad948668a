"""The paths by which users can name the items in rustdoc's JSON."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def is_public(item: Json) -> bool:
    return item["visibility"] == "public" and "doc(hidden)" not in str(item["attrs"])


def walk(crate: Json, module: Json, prefix: str) -> Iterator[tuple[int, str]]:
    for member in module["inner"]["module"]["items"]:
        item = crate["index"][str(member)]
        if not is_public(item):
            continue
        name = item["name"]
        if use := item["inner"].get("use"):
            if str(use["id"]) not in crate["index"]:
                yield use["id"], prefix + use["name"]
                continue
            item = crate["index"][str(use["id"])]
            if use["is_glob"]:
                yield from walk(crate, item, prefix)
                continue
            name = use["name"]
        yield item["id"], prefix + name
        if "module" in item["inner"]:
            yield from walk(crate, item, f"{prefix}{name}::")


def public_paths(crate: Json) -> dict[int, set[str]]:
    paths: dict[int, set[str]] = {}
    for item, path in walk(crate, crate["index"][str(crate["root"])], ""):
        paths.setdefault(item, set()).add(path)
    return paths
