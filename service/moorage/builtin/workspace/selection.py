"""Picks files from a listing by a caller's glob."""

import re
from contextlib import suppress

from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal
from moorage.builtin.workspace.globs import compile_glob
from moorage.builtin.workspace.listing import Listing
from moorage.builtin.workspace.root import Root

_CHECK_EVERY = 2048
# What every match must end with: the plain characters at the end of a glob.
_ENDING = re.compile(r"[\w.-]*+")


def select(root: Root, folder: str, paths: list[str], pattern: str, deadline: Deadline) -> list[str]:
    """The `paths` that match `pattern`, which is relative to `folder` unless it is absolute."""
    start = len(folder) + 1 if folder else 0
    if pattern.startswith(root.prefix):
        pattern, start = pattern[len(root.prefix) - 1 :], 0
    elif pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise Refusal("The pattern leads outside the directory. Use a relative glob without `..`, such as src/**/*.py.")
    elif pattern.startswith("!"):
        raise Refusal("A pattern cannot exclude files. Name the ones you want, or write \\! for a literal `!`.")
    matches = compile_glob(pattern).fullmatch
    ending = _ENDING.findall(pattern[::-1])[0][::-1]
    found = []
    for first in range(0, len(paths), _CHECK_EVERY):
        deadline.check()
        found += [
            path for path in paths[first : first + _CHECK_EVERY] if path.endswith(ending) and matches(path, start)
        ]
    return found


def with_links(root: Root, listing: Listing) -> list[str]:
    """The listing's files and those of its links that can be followed now, sorted."""
    usable = []
    for link in listing.links:
        with suppress(Refusal):
            root.resolve(link)
            usable.append(link)
    return sorted(listing.files + usable) if usable else listing.files
