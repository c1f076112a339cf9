"""Idempotency: the answer to a request is stored with its effect, in the same transaction."""

import hashlib
from collections.abc import Callable
from typing import TypeVar

import orjson
import sqlalchemy as sa

from gpserve.errors import InvalidError
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import receipts as table

T = TypeVar("T")


def fingerprint(content: object) -> str:
    """A digest of plain data, dataclasses and NumPy arrays."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_SORT_KEYS
    text = orjson.dumps(content, default=lambda strided: strided.tolist(), option=options)
    return hashlib.sha256(text).hexdigest()


def once(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    operation: str,
    key: str | None,
    content: object,
    action: Callable[[], T],
) -> T:
    """Run `action`, unless this key has run it before: then return what it returned.

    The action returns plain JSON data. Needs the surrogate's lock.
    """
    if key is None:
        return action()
    identity = {"surrogate_id": surrogate.id, "operation": operation, "key": key}
    digest = fingerprint(content)
    receipt = connection.execute(sa.select(table).filter_by(**identity)).first()
    if receipt is None:
        answer = action()
        # In an array, because SQLite would hand a bare number back as a number, not as JSON.
        connection.execute(sa.insert(table).values(**identity, fingerprint=digest, answer=[answer]))
        return answer
    if receipt.fingerprint != digest:
        raise InvalidError(
            f"The Idempotency-Key {key!r} was already used for a different request. "
            "Use a new key for each new request."
        )
    earlier: T = receipt.answer[0]
    return earlier
