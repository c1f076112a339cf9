"""Columns as a user lists them: `a,b` or `first..last`, each name in double quotes if need be."""

import re
from collections.abc import Iterable, Sequence

from gpserve.errors import InvalidError
from gpserve.formats.tables.names import loosely
from gpserve.formats.tables.table import Table

_MOST_COMMAS = 20  # in one name

# Up to the next comma, two dots or equals sign that is not inside quotes.
_ITEM = re.compile(r'(?:"[^"]*"|[^,])+')
_RANGE = re.compile(r'((?:"[^"]*"|[^"])*?)\.\.(.*)')
_FIELD = re.compile(r'((?:"[^"]*"|[^=])*+)=?(.*)', re.DOTALL)


def listed_columns(table: Table, lists: Sequence[str]) -> list[int]:
    """The columns that such lists name. A name may itself hold commas."""
    known, chosen = set(table.loose_names), list[int]()
    for text in lists:
        pieces, items = _ITEM.findall(text), []
        while pieces:
            sizes = range(min(len(pieces), _MOST_COMMAS), 1, -1)
            size = next((n for n in sizes if loosely(",".join(pieces[:n])) in known), 1)
            item, pieces = ",".join(pieces[:size]).strip(), pieces[size:]
            items += [[item] if loosely(item) in known else ends(item)] if item else []
        found = table.find([name for item in items for name in item])
        spans = [sorted(found[name] for name in item) for item in items]
        if sum(each[-1] - each[0] for each in spans) > len(table.names):
            raise InvalidError(f"The ranges in {text[:200]!r} overlap.")
        chosen += (j for each in spans for j in range(each[0], each[-1] + 1))
    return [j for j in chosen if table.names[j]]


def mentioned(lists: Iterable[str]) -> list[str]:
    """Whatever such lists could mean as names, before there is a table to tell."""
    items = [item for text in lists for item in (text, *_ITEM.findall(text))]
    return [name for item in items for name in (item, *ends(item)) if name]


def ends(item: str) -> list[str]:
    """The name, or the two of a range, each without its quotes."""
    return list(map(_unquoted, found.groups() if (found := _RANGE.fullmatch(item)) else [item]))


def write_range(first: str, last: str) -> str:
    return f"{quote(first)}..{quote(last)}"


def quote(name: str) -> str:
    is_plain = not re.search(r'[",=]|\.\.|^\.|\.$', name)
    return name if is_plain else '"{}"'.format(name.replace('"', '""'))


def split_fields(options: Iterable[str]) -> dict[str, str]:
    """Each `NAME=COLUMNS` by its name. The columns may be left out."""
    parts = (found.groups() for option in options if (found := _FIELD.fullmatch(option)))
    return {_unquoted(name): columns for name, columns in parts if name}


def _unquoted(name: str) -> str:
    return re.sub(r'^"(.*)"$', r"\1", name.strip()).replace('""', '"')
