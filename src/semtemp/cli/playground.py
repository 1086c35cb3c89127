"""semtemp playground"""

import os
import socket
import sys
from typing import Annotated

from rich.console import Console
from typer import Option

from semtemp._util.errors import require
from semtemp.apps.playground.workbench import Workbench
from semtemp.backends import DEFAULT_MODEL
from semtemp.cli import options
from semtemp.cli.flags import with_flags

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 7860
INTERRUPTED = 130


@with_flags
def playground(
    *,
    model_name: options.ModelName = DEFAULT_MODEL,
    port: Annotated[
        int, Option(metavar="P", min=0, max=65535, help=f"The port on {LOOPBACK}; 0 is any free one.")
    ] = DEFAULT_PORT,
    partition_file: options.PartitionFile = None,
    loading: options.Loading,
) -> None:
    """Try the two temperatures in a browser. Prints the page's address, and runs until Ctrl-C.

    \b
    Example:
      semtemp playground --model distilbert/distilgpt2 --port 8080
    """
    bench = Workbench(model_name, partition_file, **vars(loading))
    listener = _listen(port)
    # What is set for other Gradio apps, such as sharing or folders to serve, is not meant for this one.
    for name in [name for name in os.environ if name.startswith("GRADIO_")]:
        del os.environ[name]
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    require("gradio", "playground")
    from semtemp.apps.playground.server import Server

    server = Server(bench, listener)
    try:
        print(server.url)
        print("Open that address in a browser. Ctrl-C stops the playground.", file=sys.stderr)
        bench.start()
        server.wait()
    except KeyboardInterrupt:
        # A normal exit would wait for the work in the background, perhaps for minutes.
        Console(stderr=True).show_cursor()
        os._exit(INTERRUPTED)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise ValueError(f"cannot use port {port}: {cause}; give another --port, or 0 for any") from error
