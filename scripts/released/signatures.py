"""Each public signature of a release must be the same today.

cargo-semver-checks compares no types, so it misses a changed argument, result or field, and the
loss of an impl such as `From<i32>`.
"""

from collections.abc import Iterator
from typing import Any

from public_paths import Json, is_public, public_paths
from type_text import TypeText


class Signatures:
    def __init__(self, crate: Json, names: dict[int, str]) -> None:
        self.crate = crate
        self.names = names

    def items(self, ids: list[int | None]) -> list[Json]:
        return [self.crate["index"][str(each)] for each in ids if each is not None]

    def all(self) -> Iterator[str]:
        for item in self.crate["index"].values():
            if item["id"] in self.names:
                yield from self.of_item(self.names[item["id"]], item)
            elif "impl" in item["inner"] and item["crate_id"] == 0:
                yield from self.of_impl(item["inner"]["impl"])

    def of_item(self, name: str, item: Json, impl: Json | None = None) -> Iterator[str]:
        text = TypeText(self.crate, self.names, impl["for"] if impl else None)
        ((kind, inner),) = item["inner"].items()
        if kind == "function":
            call = text.call([each for _, each in inner["sig"]["inputs"]], inner["sig"]["output"])
            where = text.where(*([impl["generics"]] if impl else []), inner["generics"])
            yield f"{'async ' if inner['header']['is_async'] else ''}fn {name}{call}{where}"
        elif kind in ("constant", "static", "assoc_const", "type_alias"):
            yield f"{name}: {text.type(inner['type'])}"
        elif kind == "assoc_type":
            value = f" = {text.type(inner['type'])}" if inner["type"] else ""
            yield f"type {name}: {text.bounds(inner['bounds'])}{value}"
        elif kind == "struct_field":
            yield f"{name}: {text.type(inner)}"
        elif kind == "struct":
            yield f"struct {name}{text.where(inner['generics'])}"
            yield from self.of_members(name, list(filter(is_public, self.fields(inner["kind"]))))
        elif kind == "enum":
            yield f"enum {name}{text.where(inner['generics'])}"
            yield from self.of_members(name, self.items(inner["variants"]))
        elif kind == "variant":
            yield from self.of_members(name, self.fields(inner["kind"]))
        elif kind == "trait":
            yield f"trait {name}: {text.bounds(inner['bounds'])}{text.where(inner['generics'])}"
            yield from self.of_members(name, self.items(inner["items"]))
        elif kind not in ("module", "macro"):
            raise ValueError(f"{name} is of an unknown kind: {kind}")

    def fields(self, shape: Any) -> list[Json]:
        match shape:
            case {"tuple": ids} | {"plain": {"fields": ids}} | {"struct": {"fields": ids}}:
                return self.items(ids)
            case "unit" | "plain":
                return []
        raise ValueError(f"unknown fields: {shape}")

    def of_members(self, owner: str, items: list[Json], impl: Json | None = None) -> Iterator[str]:
        for item in items:
            yield from self.of_item(f"{owner}::{item['name']}", item, impl)

    def of_impl(self, impl: Json) -> Iterator[str]:
        # Auto traits are cargo-semver-checks' job, and blanket impls follow from the others.
        if impl["is_synthetic"] or impl["blanket_impl"]:
            return
        text = TypeText(self.crate, self.names)
        owner = text.type(impl["for"])
        trait = text.path(impl["trait"]) if impl["trait"] else None
        if text.names_a_private_item or trait == "core::ops::drop::Drop":
            return
        members = self.items(impl["items"])
        if trait is None:
            # `impl Topic<'_>` and `impl<'a> Topic<'a>` are one owner.
            owner = owner.split("<")[0]
            yield from self.of_members(owner, list(filter(is_public, members)), impl)
        else:
            yield f"impl {trait} for {owner}{text.where(impl['generics'])}"
            types = [member for member in members if "assoc_type" in member["inner"]]
            yield from self.of_members(f"<{owner} as {trait}>", types, impl)


def lost(old: Json, new: Json) -> list[str]:
    old_names = {item: min(paths) for item, paths in public_paths(old).items()}
    # An item that has gained a path keeps the name that it had.
    known = set(old_names.values())
    new_names = {item: min(paths & known or paths) for item, paths in public_paths(new).items()}
    released = set(Signatures(old, old_names).all())
    if not released:
        raise ValueError("the release seems to have no public items")
    print(f"Comparing {len(released)} signatures", flush=True)
    return sorted(released - set(Signatures(new, new_names).all()))
