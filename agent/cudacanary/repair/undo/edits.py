"""Tell the user's edits from what installers did. An edit is part of a state, and no damage to it."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec.structs import replace

from cudacanary.history.kept.manifest import Form, Manifest, Owner, sha256_of, source_of_bytecode
from cudacanary.inventory.packages import BINARY_NAME

Edits = dict[Owner, list[str]]
"""Paths, by the package that has them."""


def edits_since(state: Manifest, present: Manifest, prefix: Path) -> Edits:
    """The files that were changed or added since a state, in the packages that no installer has touched since."""
    untouched = {key for key in present.packages if present.has_same_install(state, key)}
    moved = (owner for each in (state, present) for owner in each.owners if owner.key not in untouched)
    installers_paths = {path for owner in moved for path in owner.paths}

    def is_edit(path: str) -> bool:
        now, then = present.files[path], state.files.get(path)
        if not then or Form.SYMLINK in (now.form, then.form):
            return not then or now.name != then.name
        if (now.size, now.modified_ns) == (then.size, then.modified_ns):
            return False
        return now.is_edited or sha256_of(os.path.join(prefix, path)) != now.sha256

    edits: Edits = defaultdict(list)
    for owner in (owner for owner in present.owners if owner.key in untouched):
        for path in owner.paths:
            if path not in installers_paths and not source_of_bytecode(path) and is_edit(path):
                edits[owner].append(path)
    return dict(edits)


def without_blamed_libraries(edits: Edits, blamed: Collection[str]) -> Edits:
    """A library that was swapped in a package which an error blames is what the user wants taken back."""
    rest = {
        owner: [path for path in paths if not (owner.key.name in blamed and BINARY_NAME.search(path))]
        for owner, paths in edits.items()
    }
    return {owner: paths for owner, paths in rest.items() if paths}


def with_edits(state: Manifest, present: Manifest, edits: Mapping[Owner, Collection[str]]) -> Manifest:
    """A state with some files as they are now."""
    paths = {owner.key: own for owner, own in edits.items()}
    owners = (replace(each, paths=tuple({*each.paths, *paths.get(each.key, ())})) for each in state.owners)
    files = {path: present.files[path] for own in paths.values() for path in own}
    return replace(state, owners=tuple(owners), files=state.files | files)
