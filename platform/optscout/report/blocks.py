"""What a section of the page is made of."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from optscout.report.plot import Plot
from optscout.report.table import Table
from optscout.report.view import View


@dataclass(frozen=True)
class Listing:
    """Text whose line breaks and indentation matter. `name` is its anchor on the page."""

    name: str
    title: str
    caption: str
    text: str


@dataclass(frozen=True)
class Terms:
    """Words that a section relies on, each with its meaning."""

    meanings: Mapping[str, str]


@dataclass(frozen=True)
class Folded:
    """An exhibit that shows only its title until it is opened."""

    exhibit: Table | Plot | Listing


#: A string is a paragraph. All text is plain: the page escapes it.
Block: TypeAlias = str | Terms | Table | Plot | Listing | Folded


@dataclass(frozen=True)
class Section:
    """A heading, and the blocks under it. A section that has none for a study is left out.

    `label` is its link at the top of the page.
    """

    label: str
    title: str
    blocks: Callable[[View], Iterable[Block]]


def first_open(exhibits: Iterable[Table | Plot | Listing]) -> Iterator[Block]:
    """The first exhibit, and then the rest folded."""
    rest = iter(exhibits)
    yield from islice(rest, 1)
    yield from map(Folded, rest)
