"""What can go wrong with a request. Each message names the cause and the remedy."""

from typing import ClassVar


class ServiceError(Exception):
    """An error that the caller is told about, with the HTTP status that stands for it."""

    status: ClassVar[int] = 500
    title: ClassVar[str] = "Internal error"
    retry_after: int | None = None  # seconds


class UnauthorizedError(ServiceError):
    status = 401
    title = "No valid token"


class ForbiddenError(ServiceError):
    status = 403
    title = "Not allowed"


class NotFoundError(ServiceError):
    status = 404
    title = "Not found"


class ConflictError(ServiceError):
    status = 409
    title = "Wrong state"


class TooLargeError(ServiceError):
    status = 413
    title = "Past a size limit"


class UnsupportedError(ServiceError):
    status = 415
    title = "Unsupported format"


class InvalidError(ServiceError):
    status = 422
    title = "Bad content"


class QueueFullError(ServiceError):
    status = 429
    title = "The queue is full"
    retry_after = 5


class UnavailableError(ServiceError):
    status = 503
    title = "Unavailable for now"
    retry_after = 1


class StartupError(Exception):
    """The process cannot start as configured. The message is for the operator."""


def error_for(status: int) -> type[ServiceError]:
    """The class of error that has this status."""
    return next((e for e in ServiceError.__subclasses__() if e.status == status), ServiceError)


def job_failure(status: int, detail: str) -> ServiceError:
    """The error that a job ended with. The same work would end so again, so it invites no retry."""
    error = error_for(status)(detail)
    error.retry_after = None
    return error
