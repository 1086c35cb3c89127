"""semtemp playground"""

import os
import sys
from typing import Annotated

from typer import Option

from semtemp._util.errors import require
from semtemp.apps.playground.workbench import Workbench
from semtemp.backends import DEFAULT_MODEL
from semtemp.cli import options
from semtemp.cli.flags import with_flags
from semtemp.cli.listening import LOOPBACK, leave_interrupted, listen

DEFAULT_PORT = 7860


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
    listener = listen(port)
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
        leave_interrupted()
