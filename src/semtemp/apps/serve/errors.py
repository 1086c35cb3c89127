"""Errors in OpenAI's shape."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from semtemp._util.errors import first_line
from semtemp.backends.tokenizer import TooLongError

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class RequestError(ValueError):
    """`param` is the field at fault, and `code` OpenAI's word for the fault, where it has one."""

    def __init__(
        self, message: str, status: int = 400, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @property
    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


def as_request_error(error: Exception) -> RequestError:
    """A ValueError is the request's fault, and any other the server's."""
    if isinstance(error, RequestError):
        return error
    if isinstance(error, ValueError):
        return RequestError(str(error))
    return RequestError(f"the server failed: {type(error).__name__}: {first_line(error)}", 500)


@contextmanager
def blaming(param: str) -> Iterator[None]:
    try:
        yield
    except RequestError:
        raise
    except ValueError as error:
        code = "context_length_exceeded" if isinstance(error, TooLongError) else None
        raise RequestError(str(error), param=param, code=code) from error
    except OverflowError as error:
        raise RequestError(f"{param} holds a number that is too large", param=param) from error
