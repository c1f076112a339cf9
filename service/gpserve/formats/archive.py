"""A surrogate in one file: a zip of JSON and arrays, with no code in it. See docs/export.md.

Reading trusts nothing, since anybody may have made the file.
"""

import io
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, TypeAdapter, ValidationError

from gpserve.errors import InvalidError, NotFoundError, TooLargeError
from gpserve.fitted import FittedSurrogate
from gpserve.formats import archived_runs, archived_runs_2, zipped
from gpserve.formats.archived_runs import Revision, Time
from gpserve.schemas.base import MAX_INTEGER, Number, Request
from gpserve.schemas.evaluations import Split
from gpserve.schemas.fits import FitRequest, OutputFit
from gpserve.schemas.rows import Batch, Dataset, FieldValues
from gpserve.schemas.surrogates import Definition
from gpserve.settings import VERSION as PROGRAM_VERSION
from gpserve.settings import Limits
from gpserve.storage import model_format, model_format_1, npz
from gpserve.storage.records import Records, to_dataset

FORMAT = "gpserve-archive"
VERSION = 3

_MANIFEST, _FITS, _FIELDS = "manifest.json", "fits.json", "fields.npz"
_RUNS_OF_FORMAT_2 = "evaluations.json"
_MODEL, _MODEL_OF_FORMAT_1 = "models/{}.npz", "models/{}.json"
_HOLDS_NUMBERS = re.compile(r"\.npz$|/(x|y|y_std|gradients)\.npy$")
_LONGEST_REPORT = 2**18  # bytes, for one output
# Parsed, "[0]," takes thirty times its size. These are the fewest bytes, on average, allowed to
# a value, to a list and to a model's array in an archive at the limit of size.
_BYTES_PER_VALUE, _BYTES_PER_LIST, _BYTES_PER_ARRAY = 16, 128, 400

T = TypeVar("T")


class Manifest(Request):
    format: Literal["gpserve-archive"] = "gpserve-archive"
    version: int = VERSION
    written_by: str = f"gpserve {PROGRAM_VERSION}"
    definition: Definition
    default_fit: Number | None
    revision: Revision


class ArchivedFit(Request):
    number: Annotated[int, Field(ge=1, le=MAX_INTEGER // 2)]
    state: Literal["succeeded", "failed", "cancelled", "deleted"]
    held_back: bool = False
    revision: Revision
    row_count: Revision
    options: dict[str, Any]
    outputs: dict[str, Any] | None
    progress: Annotated[float, Field(ge=0, le=1)]
    error: Annotated[str, Field(pattern=r"^[^\x00]*$")] | None
    seconds: NonNegativeFloat | None
    created_at: Time
    started_at: Time | None
    ended_at: Time | None


@dataclass(frozen=True)
class Archive:
    manifest: Manifest
    runs: Records
    fits: list[ArchivedFit]
    models: Mapping[int, bytes]  # of each fit that succeeded, by number, in `model_format`
    fields: Mapping[str, FieldValues] = field(default_factory=dict)  # a row for each run

    @classmethod
    def of_runs(cls, definition: Definition, batches: Mapping[Split, Batch], now: float) -> Self:
        """With a revision for each batch, and no fit."""
        manifest = Manifest(definition=definition, default_fit=None, revision=len(batches))
        runs, fields = archived_runs.from_batches(batches, definition, now)
        return cls(manifest, runs, [], {}, fields)

    def ids(self, split: Split, revision: int | None = None) -> NDArray[np.int64]:
        """Of the rows of a split: as they are now, or as they were at a `revision`."""
        runs, at = self.runs, self.manifest.revision if revision is None else revision
        is_out = (runs["withdrawn_in"] > 0) & (runs["withdrawn_in"] <= at)
        is_in = (runs["is_test"] == (split == "test")) & (runs["added_in"] <= at)
        return np.flatnonzero(is_in & ~is_out) + 1

    def rows(self, ids: NDArray[np.int64], fields: Collection[str] | None = None) -> Dataset:
        """With `fields`, any other field has only its mean."""
        found = {name: column[ids - 1] for name, column in self.runs.items()}
        values = {
            name: archived_runs.field_rows(each, ids)
            for name, each in self.fields.items()
            if fields is None or name in fields
        }
        return to_dataset(ids, found, values, self.manifest.definition)

    def fit(self, number: int) -> ArchivedFit:
        return next(each for each in self.fits if each.number == number)

    def origin(self, number: int) -> ArchivedFit:
        """The fit that chose this one's hyperparameters, through any `from_fit`."""
        source = self.fit(number).options.get("from_fit")
        has_source = any(each.number == source and source < number for each in self.fits)
        return self.origin(source) if source and has_source else self.fit(number)

    def served(self, number: int | None = None) -> int:
        """Fit `number`, else the pinned fit, else the newest that went live."""
        if not self.models:
            raise NotFoundError("The archive holds no fit that succeeded.")
        if number is not None and number not in self.models:
            raise NotFoundError(
                f"The archive has no model of fit {number}. It has those of {sorted(self.models)}."
            )
        live = self.models.keys() - {fit.number for fit in self.fits if fit.held_back}
        return number or self.manifest.default_fit or max(live or self.models)

    def fitted(self, number: int, settings: Limits) -> FittedSurrogate:
        """The models of one fit, if they suit the definition and could be served."""

        def admit(nbytes: int) -> None:
            what = f"bytes of memory, needed to serve fit {number},"
            settings.enforce("model_cache_bytes", nbytes, what, "Leave that fit out")

        fitted = model_format.decode(self.models[number], admit)
        definition = self.manifest.definition
        _require(fitted.suits(definition), f"the model of fit {number} is one of other variables")
        for model in fitted.models.values():
            rows = len(model.runs)
            settings.enforce("max_fit_rows", rows, f"rows in fit {number}", "Leave that fit out")
        admit(fitted.nbytes)
        return fitted


_RUN_LIST = TypeAdapter(Annotated[list[archived_runs_2.JsonRun], Field(fail_fast=True)])
_FIT_LIST = TypeAdapter(Annotated[list[ArchivedFit], Field(fail_fast=True)])


def write_archive(archive: Archive) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        for name, content in _members(archive):
            # Deflating measured numbers would take seconds, and save a twentieth.
            method = zipfile.ZIP_STORED if _HOLDS_NUMBERS.search(name) else zipfile.ZIP_DEFLATED
            # With no time stamps, the same surrogate gives the same bytes.
            file.writestr(zipfile.ZipInfo(name), content, method, compresslevel=4)
    return out.getvalue()


def _members(archive: Archive) -> Iterator[tuple[str, bytes]]:
    yield _MANIFEST, archive.manifest.model_dump_json(indent=2).encode()
    yield from archived_runs.write_runs(archive.runs)
    if archive.fields:
        yield _FIELDS, archived_runs.write_fields(archive.fields)
    yield _FITS, _FIT_LIST.dump_json(archive.fits, indent=2)
    yield from ((_MODEL.format(number), content) for number, content in archive.models.items())


def read_archive(content: bytes, settings: Limits) -> Archive:
    """Everything is checked but the models, which `Archive.fitted` checks one at a time."""
    if not content.startswith(zipped.SIGNATURE):
        raise InvalidError("This is not a gpserve archive, which is a zip file.")
    members = zipped.unpack(content, "archive", settings, "max_archive_bytes")
    _refuse_bulk(members, settings)
    _check_version(members)
    manifest = _member(members, _MANIFEST, TypeAdapter(Manifest))
    runs, fields = _runs_and_fields(members, manifest, settings)
    fits = _member(members, _FITS, _FIT_LIST)
    _check_fits(fits, manifest)
    succeeded = [fit.number for fit in fits if fit.state == "succeeded"]
    models = {number: _model(members, number, manifest.version) for number in succeeded}
    _require(manifest.default_fit in (None, *succeeded), "its pinned fit has no model")
    return Archive(manifest, runs, fits, models, fields)


def _model(members: Mapping[str, bytes], number: int, version: int) -> bytes:
    name = (_MODEL_OF_FORMAT_1 if version == 1 else _MODEL).format(number)
    _require(name in members, f"{name} is missing")
    if version == 1:
        with suppress(InvalidError):  # the damage is reported if this fit is used
            return model_format_1.convert(members[name])
    return members[name]


def _refuse_bulk(members: Mapping[str, bytes], settings: Limits) -> None:
    def refuse_if(nbytes: int, count: int, what: str) -> None:
        if nbytes > settings.max_archive_bytes:
            raise TooLargeError(
                f"The archive holds {count:,} {what}, too many to read. "
                "Export a single fit, or raise GPSERVE_MAX_ARCHIVE_BYTES."
            )

    arrays = sum(content.count(zipped.DIRECTORY_ENTRY) for content in members.values())
    refuse_if(arrays * _BYTES_PER_ARRAY, arrays, "arrays")
    texts = [_json_in(name, content) for name, content in members.items()]
    values, lists = (
        sum(text.count(mark) for text in texts for mark in marks) for marks in (b",", b"[{")
    )
    refuse_if(max(values * _BYTES_PER_VALUE, lists * _BYTES_PER_LIST), values, "values")


def _json_in(name: str, content: bytes) -> bytes:
    """What would be parsed of a member: of an array nothing, of a model its JSON, else all."""
    if name.endswith(".npy"):
        return b""
    if name.endswith(".npz"):  # the content cannot tell, since a zip may follow any text
        with suppress(InvalidError), npz.reporting_damage():
            return npz.Reader(content).text
    return content


def _check_version(members: Mapping[str, bytes]) -> None:
    """First of all, because a newer format may differ in any other way."""
    if _MANIFEST not in members:
        raise InvalidError(f"This is not a gpserve archive: it has no {_MANIFEST}.")
    manifest = _member(members, _MANIFEST, TypeAdapter(dict[str, Any]))
    if manifest.get("format") != FORMAT:
        raise InvalidError(f"This is not a gpserve archive: its {_MANIFEST} is of something else.")
    version = manifest.get("version")
    _require(type(version) is int and version >= 1, "it has no version")
    if version not in range(1, VERSION + 1):
        raise InvalidError(
            f"This archive was written by a newer gpserve, in format {version}; "
            f"this one reads up to format {VERSION}. Upgrade gpserve."
        )


def _member(members: Mapping[str, bytes], name: str, schema: TypeAdapter[T]) -> T:
    _require(name in members, f"{name} is missing")
    try:
        return schema.validate_python(orjson.loads(members[name]))
    except orjson.JSONDecodeError as error:
        raise _damaged(f"{name} is not valid JSON") from error
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:200]
        raise _damaged(f"in {name}, at {place or 'the top'}: {first['msg'][:200]}") from error


def _runs_and_fields(
    members: Mapping[str, bytes], manifest: Manifest, settings: Limits
) -> tuple[Records, dict[str, FieldValues]]:
    definition = manifest.definition
    listed = _member(members, _RUNS_OF_FORMAT_2, _RUN_LIST) if manifest.version < 3 else None
    _require(_FIELDS in members or not definition.field_names, f"{_FIELDS} is missing")
    try:
        if listed is None:
            columns = archived_runs.read_runs(members)
        else:
            columns = archived_runs_2.convert(listed, definition, settings)
        settings.enforce("max_stored_rows", len(columns["x"]), "rows", "Use a smaller archive")
        fields = archived_runs.read_fields(members[_FIELDS]) if _FIELDS in members else {}
        return archived_runs.checked(columns, fields, definition, manifest.revision), fields
    except InvalidError as error:
        fault = str(error).removesuffix(".")
        raise _damaged(fault[0].lower() + fault[1:]) from error


def _check_fits(fits: list[ArchivedFit], manifest: Manifest) -> None:
    _require(len({fit.number for fit in fits}) == len(fits), "two fits have the same number")
    for fit in fits:
        _require(fit.revision <= manifest.revision, f"fit {fit.number} is newer than the rows")
        try:
            FitRequest.model_validate(fit.options)
            for report in map(orjson.dumps, (fit.outputs or {}).values()):
                # Each bad item of a list costs an error, so the size is checked first.
                _require(len(report) <= _LONGEST_REPORT, f"fit {fit.number}'s report is too long")
                OutputFit.model_validate_json(report, strict=True)
        except (ValidationError, orjson.JSONEncodeError) as error:
            raise _damaged(
                f"the options or the report of fit {fit.number} are not valid"
            ) from error


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise _damaged(fault)


def _damaged(fault: str) -> InvalidError:
    return InvalidError(f"The archive is damaged: {fault}. Export it again.")
