"""Each feature of a release must still exist, and turn on all that it did.

cargo-semver-checks sees no features when it is given rustdoc's JSON.
"""

from package import Package


def turned_on_by(feature: str, package: Package) -> set[str]:
    found = {feature}
    for other in package.features[feature]:
        if other in package.features:
            found |= turned_on_by(other, package)
    return found


def problems(release: Package, today: Package) -> list[str]:
    found = []
    for feature in release.features:
        if feature not in today.features:
            found.append(f"the feature `{feature}` is gone")
            continue
        lost = turned_on_by(feature, release) - turned_on_by(feature, today)
        found += [f"the feature `{feature}` no longer turns on `{other}`" for other in sorted(lost)]
    return found
