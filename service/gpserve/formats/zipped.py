"""Unpack a zip file that anybody may have made."""

import io
import zipfile
import zlib
from typing import TYPE_CHECKING

from gpserve.errors import InvalidError, TooLargeError

if TYPE_CHECKING:  # the client needs this module, and the settings are slow to import
    from gpserve.settings import Limits

SIGNATURE = b"PK\x03\x04"
DIRECTORY_ENTRY = b"PK\x01\x02"
MAX_MEMBERS = 10_000

_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # the others inflate without limit
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


def unpack(content: bytes, what: str, settings: "Limits", limit: str) -> dict[str, bytes]:
    """The members by name, if together they are within the setting named `limit`."""
    if content.count(DIRECTORY_ENTRY) > MAX_MEMBERS:
        raise TooLargeError(f"The {what} holds more than {MAX_MEMBERS:,} files.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            settings.enforce(limit, size, f"bytes in the unpacked {what}", "Use a smaller one")
            return {member.orig_filename: _read(archive, member) for member in members}
    except _DAMAGE as error:
        raise InvalidError(f"The {what} is damaged or incomplete: {error}.") from error


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type not in _BOUNDED_METHODS:
        raise zipfile.BadZipFile(f"{member.filename!r} is compressed by an unusual method")
    with archive.open(member) as file:
        # Asked for everything, zipfile inflates first and looks at the declared size after.
        return file.read(member.file_size + 1)
