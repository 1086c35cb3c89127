"""What the commands that run a server share."""

import os
import socket
from typing import NoReturn

from rich.console import Console

LOOPBACK = "127.0.0.1"
INTERRUPTED = 130


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # the second for a name that no host can have
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "no such host"
        fix = "give another --port, or 0 for any" + (", or another --host" if host != LOOPBACK else "")
        raise ValueError(
            f"cannot use port {port}{f' of {host}' * (host != LOOPBACK)}: {cause}; {fix}"
        ) from error


def leave_interrupted() -> NoReturn:
    """A normal exit would wait for the work in the background, perhaps for minutes."""
    Console(stderr=True).show_cursor()
    os._exit(INTERRUPTED)
