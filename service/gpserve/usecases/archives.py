"""Export a surrogate as an archive, and import one."""

import hashlib

from gpserve.errors import ConflictError
from gpserve.formats.archive import (
    Archive,
    ArchivedFit,
    ArchivedRun,
    Manifest,
    read_archive,
    write_archive,
)
from gpserve.runtime.node import Node
from gpserve.schemas.surrogates import Definition, Surrogate
from gpserve.storage import archives, evaluations, fits, receipts, surrogates
from gpserve.usecases.surrogates import check_size

_BYTES_PER_VALUE = 20  # a float in JSON
_BYTES_PER_RUN = 130  # the rest of a run


def export(node: Node, name: str, fit: int | None = None) -> bytes:
    """The definition, every row, and all fits that have ended or only `fit`."""
    with node.read(name) as (connection, surrogate):
        definition, pin = surrogate.definition, surrogate.default_fit
        if fit is not None:
            fits.served(connection, surrogate, fit)
        per_run = _BYTES_PER_RUN + _BYTES_PER_VALUE * len([*definition.inputs, *definition.outputs])
        size = per_run * evaluations.last_id(connection, surrogate)
        size += archives.model_bytes(connection, surrogate, fit)
        remedy = "Export a single fit, with ?fit=NUMBER"
        node.settings.enforce("max_archive_bytes", size, "bytes in the unpacked archive", remedy)
        runs = archives.read_runs(connection, surrogate, ArchivedRun.model_fields)
        ended = archives.read_fits(connection, surrogate, fit, ArchivedFit.model_fields)
        models = archives.read_models(connection, surrogate, fit)
    manifest = Manifest(
        definition=definition,
        default_fit=pin if pin in models else None,
        revision=surrogate.revision,
    )
    return write_archive(
        Archive(
            manifest,
            list(map(ArchivedRun.model_validate, runs)),
            list(map(ArchivedFit.model_validate, ended)),
            models,
        )
    )


def restore(node: Node, content: bytes, name: str | None, key: str | None = None) -> Surrogate:
    """Make a new surrogate from an archive: all of it, or nothing."""
    archive = read_archive(content, node.settings)
    manifest = archive.manifest
    check_size(manifest.definition, node.settings)
    for number in archive.models:
        archive.fitted(number, node.settings)
    fields = manifest.definition.model_dump()
    definition = Definition.model_validate(fields | {"name": name or fields["name"]})
    digest = hashlib.sha256(content).hexdigest()

    with node.database.write() as connection:
        is_new = surrogates.insert(connection, definition)
        surrogate = surrogates.get(connection, definition.name, lock=True)

        def store() -> bool:
            if not is_new:
                raise ConflictError(
                    f"A surrogate named {definition.name!r} exists already. "
                    "Give the import another name, or delete that one."
                )
            archives.insert_runs(connection, surrogate, (run.model_dump() for run in archive.runs))
            ended = [fit.model_dump() for fit in archive.fits]
            archives.insert_fits(connection, surrogate, ended, archive.models)
            surrogates.update(
                connection,
                surrogate.id,
                revision=manifest.revision,
                default_fit=manifest.default_fit,
            )
            return True

        receipts.once(connection, surrogate, "import", key, digest, store)
        restored = surrogates.describe(connection, surrogate.id)
    node.catalog.forget(definition.name)
    return restored
