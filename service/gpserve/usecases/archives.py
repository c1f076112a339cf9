"""Export a surrogate as an archive, and import one."""

import hashlib

from gpserve.errors import ConflictError, InvalidError, TooLargeError
from gpserve.formats.archive import Archive, ArchivedFit, Manifest, read_archive, write_archive
from gpserve.runtime.node import Node
from gpserve.schemas.surrogates import Definition, Surrogate
from gpserve.settings import Settings
from gpserve.storage import archives, blocks, field_values, receipts, surrogates
from gpserve.tasks.inputs import check_correlations
from gpserve.usecases.fits import get_served, origin
from gpserve.usecases.limits import check_size, check_stored_size

_FORM_BYTES = 2_048  # room for the form that an archive may be uploaded in
_SINGLE_FIT = "Export a single fit, with ?fit=NUMBER"


def export(node: Node, name: str, fit: int | None = None) -> bytes:
    """The definition, every row, and all fits that have ended or only `fit`.

    It is read back as an import would read it, so no archive leaves that could not return.
    """
    content = write_archive(_gather(node, name, fit))
    size = len(content) + _FORM_BYTES
    node.settings.enforce("max_archive_bytes", size, "bytes of archive", _SINGLE_FIT)
    try:
        _admit(content, node.settings)
    except (TooLargeError, InvalidError) as error:
        raise type(error)(f"This archive could not be imported again. {error}") from error
    return content


def _gather(node: Node, name: str, fit: int | None) -> Archive:
    numbers = None
    if fit is not None:  # its analyses need the fit that chose its hyperparameters
        numbers = [origin(node, name, get_served(node, name, fit).number).number, fit]
    with node.read(name) as (connection, surrogate):
        size = archives.least_bytes(connection, surrogate, numbers)
        node.settings.enforce("max_archive_bytes", size, "bytes of rows and models", _SINGLE_FIT)
        runs, names = archives.read_runs(connection, surrogate), surrogate.definition.field_names
        fields = {each: archives.read_field(connection, surrogate, each) for each in names}
        ended = archives.read_fits(connection, surrogate, numbers, ArchivedFit.model_fields)
        models = archives.read_models(connection, surrogate, numbers)
    if numbers and len(ended) == 2:  # any fits between the two only passed them on
        ended[1]["options"] |= {"from_fit": numbers[0]}
    pin = surrogate.default_fit
    manifest = Manifest(
        definition=surrogate.definition,
        # The fit that was asked for is the one to serve, even if it was held back.
        default_fit=pin if fit is None else fit if fit == pin or len(ended) > 1 else None,
        revision=surrogate.revision,
    )
    return Archive(manifest, runs, list(map(ArchivedFit.model_validate, ended)), models, fields)


def _admit(content: bytes, settings: Settings) -> Archive:
    """The archive, if all of it is sound and within the limits."""
    archive = read_archive(content, settings)
    check_size(archive.manifest.definition, settings)
    check_correlations(archive.manifest.definition)
    check_stored_size(archive.manifest.definition, len(archive.runs["x"]), settings)
    for number in archive.models:
        archive.fitted(number, settings)
    return archive


def restore(node: Node, content: bytes, name: str | None, key: str | None = None) -> Surrogate:
    """Make a new surrogate from an archive: all of it, or nothing."""
    archive = _admit(content, node.settings)
    manifest = archive.manifest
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
            blocks.append(connection, surrogate, archive.runs)
            for output, values in archive.fields.items():
                field_values.insert(connection, surrogate, output, 1, values)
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
