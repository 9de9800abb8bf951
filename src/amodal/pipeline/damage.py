"""Finishing the work on what could be read, before saying that the rest could not."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from amodal.errors import DamagedInputError

Item = TypeVar("Item")


@contextmanager
def damage_last(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Give `items`, ending quietly at damage. It is raised once the block has run its course."""
    found: list[DamagedInputError] = []

    def readable() -> Iterator[Item]:
        try:
            yield from items
        except DamagedInputError as error:
            found.append(error)

    yield readable()
    if found:
        raise found[0]
