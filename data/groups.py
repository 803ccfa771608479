"""Groups of related photos, which must fall on one side of any split."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from protolens.data.found import Listed
from protolens.data.names import composed
from protolens.schemas.errors import UserError


class Groups:
    """Disjoint sets of the numbers below `count`."""

    def __init__(self, count: int, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self._parent, self._size = list(range(count)), [1] * count
        for pair in pairs:
            self.join(*pair)

    def find(self, member: int) -> int:
        while (parent := self._parent[member]) != member:
            self._parent[member] = member = self._parent[parent]
        return member

    def size(self, member: int) -> int:
        return self._size[self.find(member)]

    def join(self, one: int, other: int) -> None:
        first, second = sorted((self.find(one), self.find(other)))
        if first != second:
            self._parent[second] = first
            self._size[first] += self._size[second]

    def join_alike(self, keys: Sequence[Hashable | None]) -> None:
        first: dict[Hashable, int] = {}
        for member, key in enumerate(keys):
            if key is not None:
                self.join(first.setdefault(key, member), member)

    def members(self) -> list[list[int]]:
        """Each group of two or more, in rising order."""
        groups = defaultdict(list)
        for member in range(len(self._parent)):
            if self.size(member) > 1:
                groups[self.find(member)].append(member)
        return list(groups.values())

    def numbers(self) -> list[int | None]:
        """Each member's group, or None if it is alone."""
        return [self.find(at) if self.size(at) > 1 else None for at in range(len(self._parent))]


def stated_groups(photos: Sequence[Listed], pattern: str | None) -> dict[str, Hashable]:
    """Each path's group: what the pattern captures, or matches, or else what its table says."""
    if pattern is None:
        return {each.path: each.group for each in photos if each.group is not None}
    try:
        expression = re.compile(composed(pattern))
    except re.error as error:
        raise UserError(f"--group {pattern!r} is not a regular expression: {error}.") from error
    matches = {each.path: expression.search(composed(each.path)) for each in photos}
    if not any(matches.values()):
        raise UserError(f"--group {pattern!r} matches no photo's path, such as {photos[0].path}.")
    return {path: found.groups() or found[0] for path, found in matches.items() if found}
