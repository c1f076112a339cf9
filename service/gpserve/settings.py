"""Every setting. Each is read from the environment variable GPSERVE_<NAME>."""

from importlib.metadata import version
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gpserve import machine
from gpserve.errors import StartupError, TooLargeError

VERSION = version("gpserve")
MIB = 2**20
PREFIX_PATTERN = r"^(/[A-Za-z0-9_~@%.-]+)*/?$"


def _split_on_commas(value: object) -> object:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


def _unless_a_link(value: object) -> object:
    """Kubernetes sets GPSERVE_PORT=tcp://ADDRESS in every pod beside a Service named gpserve."""
    if isinstance(value, str) and "://" in value:
        raise PydanticUseDefault
    return value


_Prefix = Annotated[str, Field(pattern=PREFIX_PATTERN), AfterValidator(lambda p: p.rstrip("/"))]
_Names = Annotated[frozenset[str], NoDecode, BeforeValidator(_split_on_commas)]
_Bytes = Annotated[ByteSize, Field(gt=0)]


class Limits(BaseSettings):
    """The bounds on sizes, which are all that matters of the settings where no service runs."""

    model_config = SettingsConfigDict(
        env_prefix="GPSERVE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    where: ClassVar[str] = "in the environment"  # they are set

    max_body_bytes: _Bytes = ByteSize(64 * MIB)
    max_inputs: PositiveInt = 100
    max_outputs: PositiveInt = 500
    max_levels: PositiveInt = 200
    max_fidelities: PositiveInt = 5
    max_field_size: PositiveInt = 100_000
    max_run_values: PositiveInt = 500_000
    max_batch_rows: PositiveInt = 100_000
    max_batch_values: PositiveInt = 50_000_000
    max_stored_rows: PositiveInt = 2_000_000
    max_stored_values: PositiveInt = 500_000_000
    max_fit_rows: PositiveInt = 1_000_000
    max_exact_rows: PositiveInt = 10_000
    max_fit_values: PositiveInt = 20_000_000
    max_fit_field_values: PositiveInt = 50_000_000
    max_points: PositiveInt = 100_000
    max_prediction_operations: PositiveInt = 4 * 10**12
    max_covariance_points: PositiveInt = 2_000
    max_request_values: PositiveInt = 10_000_000
    max_answer_values: PositiveInt = 20_000_000
    max_archive_bytes: _Bytes = ByteSize(512 * MIB)
    max_onnx_bytes: _Bytes = ByteSize(1024 * MIB)
    max_source_bytes: _Bytes = ByteSize(256 * MIB)
    max_queued_jobs: PositiveInt = 256
    max_requests: PositiveInt = 1_024
    max_buffered_bytes: _Bytes = ByteSize(512 * MIB)
    max_large_requests: PositiveInt = 64
    model_cache_bytes: _Bytes = ByteSize(4096 * MIB)
    kept_analyses: PositiveInt = 5_000
    kept_analysis_bytes: _Bytes = ByteSize(512 * MIB)

    def enforce(self, limit: str, amount: int, what: str, remedy: str) -> None:
        """Refuse an `amount` above the setting named `limit`.

        >>> settings.enforce("max_points", len(x), "points", "Split the request")
        """
        allowed: int = getattr(self, limit)
        if amount > allowed:
            raise TooLargeError(
                f"{amount:,} {what} exceed the limit of {allowed:,}. "
                f"{remedy}, or raise GPSERVE_{limit.upper()} {self.where}."
            )


class Settings(Limits):
    """The configuration of one process. docs/deployment.md explains each setting."""

    where: ClassVar[str] = "on the service"

    host: str = "127.0.0.1"
    port: Annotated[int, BeforeValidator(_unless_a_link)] = Field(8000, ge=0, le=65535)
    root_path: _Prefix = ""
    client_timeout: float = Field(30, ge=0.1, le=3600)
    database: str = Field("sqlite:///gpserve.db", repr=False)
    demo: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    # Access
    token: SecretStr | None = None
    read_token: SecretStr | None = None
    allowed_hosts: _Names = frozenset()
    allowed_origins: _Names = frozenset()

    # Workers
    worker: bool = True
    fit_slots: PositiveInt = 2
    analysis_slots: PositiveInt = 2
    study_slots: PositiveInt = 1
    fit_threads: PositiveInt = Field(default_factory=machine.cores)
    job_memory_bytes: _Bytes = Field(default_factory=lambda: ByteSize(machine.memory_bytes() // 2))
    job_niceness: int = Field(10, ge=0, le=19)
    fit_time_limit: PositiveFloat = 3600
    analysis_time_limit: PositiveFloat = 900
    worker_lease: float = Field(10, ge=1)

    @model_validator(mode="after")
    def _tokens_differ(self) -> Self:
        if self.token is not None and self.token == self.read_token:
            raise ValueError("GPSERVE_READ_TOKEN equals GPSERVE_TOKEN, so readers could write")
        return self

    @property
    def has_token(self) -> bool:
        return self.token is not None or self.read_token is not None


def load(**overrides: Any) -> Settings:
    """The settings in the environment, with `overrides` on top."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        fault = error.errors()[0]
        where = "".join(f"GPSERVE_{name}: ".upper() for name in fault["loc"][:1])
        raise StartupError(f"{where}{fault['msg'].removeprefix('Value error, ')}.") from None
