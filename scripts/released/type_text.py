"""Writes the types in rustdoc's JSON as text that stays the same when code only moves."""

from collections.abc import Iterable

from public_paths import Json


def angled(parts: Iterable[str]) -> str:
    text = ", ".join(parts)
    return f"<{text}>" if text else ""


class TypeText:
    """For one signature. Its parameters and lifetimes are numbered, so they can be renamed."""

    def __init__(self, crate: Json, names: dict[int, str], self_type: Json | None = None) -> None:
        self.crate = crate
        self.names = names
        self.self_type = self_type
        self.numbers: dict[str, int] = {}
        self.names_a_private_item = False

    def parameter(self, name: str) -> str:
        if name == "Self" and self.self_type:
            return self.type(self.self_type)
        if name in ("Self", "'static", "'_"):
            return name
        number = self.numbers.setdefault(name, len(self.numbers))
        return f"'l{number}" if name.startswith("'") else f"T{number}"

    def path(self, path: Json) -> str:
        name = self.names.get(path["id"])
        if name is None:
            summary = self.crate["paths"].get(str(path["id"]))
            if summary and summary["crate_id"] != 0:
                name = "::".join(summary["path"])
            else:
                self.names_a_private_item = True
                name = path["path"].split("::")[-1]
        return name + self.arguments(path["args"])

    def arguments(self, arguments: Json | None) -> str:
        match arguments:
            case None:
                return ""
            case {"parenthesized": {"inputs": inputs, "output": output}}:
                return self.call(inputs, output)
            case {"angle_bracketed": {"args": given, "constraints": constraints}}:
                return angled([*map(self.term, given), *map(self.constraint, constraints)])
        raise ValueError(f"unknown arguments: {arguments}")

    def call(self, inputs: list[Json], output: Json | None) -> str:
        text = f"({', '.join(map(self.type, inputs))})"
        return f"{text} -> {self.type(output)}" if output else text

    def term(self, term: Json) -> str:
        match term:
            case {"lifetime": name}:
                return self.parameter(name)
            case {"type": inner}:
                return self.type(inner)
            case {"const": constant} | {"constant": constant}:
                return str(constant["expr"])
        raise ValueError(f"unknown term: {term}")

    def constraint(self, constraint: Json) -> str:
        binding = constraint["binding"]
        if "equality" in binding:
            return f"{constraint['name']} = {self.term(binding['equality'])}"
        return f"{constraint['name']}: {self.bounds(binding['constraint'])}"

    def bound(self, bound: Json) -> str:
        match bound:
            case {"trait_bound": {"trait": trait, "modifier": modifier}}:
                return ("?" if modifier == "maybe" else "") + self.path(trait)
            case {"outlives": name}:
                return self.parameter(name)
            case {"use": captures}:
                names = (name for capture in captures for name in capture.values())
                return f"use<{', '.join(map(self.parameter, names))}>"
        raise ValueError(f"unknown bound: {bound}")

    def bounds(self, bounds: list[Json]) -> str:
        return " + ".join(sorted(map(self.bound, bounds)))

    def where(self, *all_generics: Json) -> str:
        """Every bound, whether it was written beside its parameter or in a `where` clause."""
        pairs = []
        for generics in all_generics:
            for parameter in generics["params"]:
                ((kind, details),) = parameter["kind"].items()
                # An `impl Trait` argument shows its bounds in its own place.
                if kind == "type" and not details["is_synthetic"]:
                    name = self.parameter(parameter["name"])
                    pairs += [(name, self.bound(bound)) for bound in details["bounds"]]
                elif kind == "lifetime":
                    name = self.parameter(parameter["name"])
                    pairs += [(name, self.parameter(other)) for other in details["outlives"]]
            for predicate in generics["where_predicates"]:
                match predicate:
                    case {"bound_predicate": {"type": bounded, "bounds": bounds}}:
                        pairs += [(self.type(bounded), self.bound(bound)) for bound in bounds]
                    case {"lifetime_predicate": {"lifetime": name, "outlives": others}}:
                        pairs += [(self.parameter(name), self.parameter(other)) for other in others]
                    case _:
                        raise ValueError(f"unknown predicate: {predicate}")
        text = ", ".join(f"{name}: {bound}" for name, bound in sorted(pairs))
        return f" where {text}" if text else ""

    def type(self, of: Json) -> str:
        match of:
            case {"primitive": name}:
                return str(name)
            case {"generic": name}:
                return self.parameter(name)
            case {"resolved_path": path}:
                return self.path(path)
            case {"tuple": members}:
                return f"({', '.join(map(self.type, members))})"
            case {"slice": inner}:
                return f"[{self.type(inner)}]"
            case {"array": {"type": inner, "len": length}}:
                return f"[{self.type(inner)}; {length}]"
            case {"borrowed_ref": {"lifetime": name, "is_mutable": is_mutable, "type": inner}}:
                lifetime = "" if name in (None, "'_") else f"{self.parameter(name)} "
                return f"&{lifetime}{'mut ' if is_mutable else ''}{self.type(inner)}"
            case {"raw_pointer": {"is_mutable": is_mutable, "type": inner}}:
                return f"*{'mut' if is_mutable else 'const'} {self.type(inner)}"
            case {"impl_trait": bounds}:
                return f"impl {self.bounds(bounds)}"
            case {"dyn_trait": {"traits": traits, "lifetime": name}}:
                parts = sorted(self.path(trait["trait"]) for trait in traits)
                return "dyn " + " + ".join([*parts, self.parameter(name)] if name else parts)
            case {"function_pointer": {"sig": {"inputs": inputs, "output": output}}}:
                return "fn" + self.call([inner for _, inner in inputs], output)
            case {"qualified_path": {"self_type": inner, "name": name}}:
                return f"{self.type(inner)}::{name}"
        raise ValueError(f"unknown type: {of}")
