"""`semtemp serve` beside llama-server, and under many rude clients.

python -m benchmarks.serve [throughput | soak] [--model FILE.gguf] [--rounds N] [--own-kernels]
"""

import argparse
import itertools
import json
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil

from benchmarks.gguf import FILES, make_files
from benchmarks.timing import describe_machine, print_table
from semtemp.backends.llamacpp import amx
from semtemp.backends.llamacpp.hardware import thread_count
from semtemp.backends.llamacpp.library import llama

HOST, CHAT = "127.0.0.1", "/v1/chat/completions"
OURS = [sys.executable, "-m", "semtemp", "serve"]
NEW_TOKENS, START_SECONDS = 40, 300
USUAL = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}  # llama-server's defaults
SAMPLERS = {
    "top-k, top-p, min-p": USUAL,
    "and a penalty, DRY, XTC": USUAL | {"repeat_penalty": 1.1, "dry_multiplier": 0.8, "xtc_probability": 0.5},
}
CLIENTS, REQUESTS, LOOKS = 64, 2000, 4
MALFORMED = [
    b'{"messages": [',
    b"\xff\xfe",
    b"[" * 10_000,
    b'{"messages": [{"role": "user"}]}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "temperature": -1}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "tools": [{"type": "function"}]}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "json_schema": {"type": 5}}',
    b'{"messages": [{"role": "user", "content": "%s"}]}' % (b"a" * 5000),
    # It fails only once it is in the batch: the one token that it allows is also forbidden.
    b'{"messages": [{"role": "user", "content": "Hi"}], "allowed_token_ids": [5], "logit_bias": [[5,false]]}',
]


@dataclass
class Served:
    process: psutil.Process
    port: int

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection(HOST, self.port, timeout=300))

    def ask(self, body: bytes | None, route: str = CHAT) -> tuple[int, str]:
        with self.connect() as connection:
            connection.request("POST" if body else "GET", route, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])


@contextmanager
def serving(*command: object) -> Iterator[Served]:
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    words = list(map(str, [*command, "--host", HOST, "--port", port]))
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(words, stdout=log, stderr=log) as process:
        try:
            served, deadline = Served(psutil.Process(process.pid), port), time.monotonic() + START_SECONDS
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(OSError):
                    if served.ask(None, "/health")[0] == 200:
                        break
                time.sleep(0.2)
            else:
                log.seek(0)
                raise SystemExit(f"{' '.join(words)} did not start:\n{log.read()[-2000:]}")
            yield served
        finally:
            process.kill()


def chat(text: str, max_tokens: int, **fields: Any) -> bytes:
    """End tokens are forbidden, so a full reply has exactly `max_tokens` tokens."""
    request = {"messages": [{"role": "user", "content": text}], "max_tokens": max_tokens, "ignore_eos": True}
    return json.dumps(request | {"stream_options": {"include_usage": True}} | fields).encode()


def parts_of(reply: str) -> list[dict[str, Any]]:
    """A whole reply, or the chunks of a stream that came to its end."""
    if reply.startswith("{"):
        return [json.loads(reply)]
    *chunks, last = [line[6:] for line in reply.split("\n") if line.startswith("data: ")]
    return list(map(json.loads, chunks)) if last == "[DONE]" else []


def our_kernels() -> str:
    """The variable that runs llama.cpp's programs on the ggml which semtemp uses.

    Builds differ far more than servers do: conda-forge's has no AVX, and is about half as fast.
    """
    if sys.platform != "linux":
        raise SystemExit("give --own-kernels, with a llama-server that was built for this machine")
    folder = Path(llama.llama_cpp._base_path)
    libraries = (str(folder / f"libggml{part}.so.0") for part in ("-base", "-cpu", ""))
    return f"LD_PRELOAD={':'.join(libraries)}"


def throughput(model: Path, rounds: int, own_kernels: bool) -> Iterator[list[object]]:
    """Streams, timed at the clients. llama-server gets the better of its two kinds of cache."""
    if not (program := shutil.which("llama-server")):
        raise SystemExit("llama-server is not on PATH; conda-forge has it, in llama.cpp")
    theirs: list[object] = ["env", "-u", "GOMP_SPINCOUNT"]  # which importing our back end has set
    theirs += [] if own_kernels else [our_kernels()]
    theirs += [program, "-m", model, "-t", thread_count(), "-np", 8, "-c", 4096]
    if not own_kernels and amx.is_avoided(llama):
        theirs.append("--no-repack")
    numbers = itertools.count(1000)  # no prompt comes twice

    def measure(served: Served, clients: int, settings: dict[str, Any]) -> tuple[float, float]:
        texts = [f"{next(numbers)}. Tell me a story." for _ in range(clients)]
        bodies = [chat(text, NEW_TOKENS, stream=True, **settings) for text in texts]
        start, spent = time.perf_counter(), served.cpu_seconds()
        with ThreadPoolExecutor(clients) as pool:
            replies = list(pool.map(served.ask, bodies))
        seconds, spent = time.perf_counter() - start, served.cpu_seconds() - spent
        for status, reply in replies:
            if status != 200 or parts_of(reply)[-1]["usage"]["completion_tokens"] != NEW_TOKENS:
                raise SystemExit(f"a reply is not whole: {reply[-500:]}")
        return clients * NEW_TOKENS / seconds, clients * NEW_TOKENS / spent

    with ExitStack() as stack:
        commands = [*OURS, model], theirs, [*theirs, "--kv-unified"]
        servers = [stack.enter_context(serving(*command)) for command in commands]
        for served in servers:
            measure(served, 8, [*SAMPLERS.values()][-1])
        for clients, (name, settings) in itertools.product((1, 8), SAMPLERS.items()):
            turns = [
                [measure(served, clients, settings) for served in servers]
                for _ in range(rounds * (2 if clients == 1 else 1))
            ]
            (own, own_cpu), *others = (
                [statistics.median(column) for column in zip(*runs, strict=True)]
                for runs in zip(*turns, strict=True)
            )
            best, best_cpu = map(max, zip(*others, strict=True))
            yield [clients, name, round(own), round(best), own / best, own_cpu / best_cpu]


def visit(served: Served, number: int) -> str:
    """One request of the soak, and how it went."""
    chance = random.Random(number)
    if number % 10 == 3:
        status, reply = served.ask(chance.choice(MALFORMED))
        return "refused" if status == 400 and "error" in json.loads(reply) else f"malformed, HTTP {status}"
    text = f"{number} " + "word " * (120 if chance.random() < 0.02 else chance.choice([1, 3, 10]))
    if number % 10 == 7:
        body = chat(text, 1000, stream=chance.random() < 0.7, n=chance.randint(1, 3))
        with served.connect() as connection:
            if chance.random() < 0.2:  # in the middle of its body
                connection.request("POST", CHAT, body[:20], {"Content-Length": str(len(body))})
            else:
                connection.request("POST", CHAT, body)
                if json.loads(body)["stream"] and chance.random() < 0.7:
                    connection.getresponse().read(200)
        return "hung up"
    n, tokens = chance.choice([1, 1, 1, 2]), chance.randint(4, 24)
    extra = chance.choice(
        [
            {"temperature": chance.random() + 0.5},  # each of these is a new sampler
            {"category_temperature": chance.random(), "min_p": 0.01},
            {"dry_multiplier": chance.random(), "ban": [f"a{number}"]},
            {"logprobs": True, "top_logprobs": 3, "seed": number},
            {},
        ]
    )
    status, reply = served.ask(
        chat(text, tokens, n=n, stream=chance.random() < 0.5, return_token_ids=True, **extra)
    )
    choices = [one for part in parts_of(reply) for one in part.get("choices", ())]
    drawn = Counter(one["index"] for one in choices for _ in one.get("token_ids", ()))
    reasons = [one["finish_reason"] for one in choices if one["finish_reason"]]
    is_full = drawn == dict.fromkeys(range(n), tokens) and reasons == ["length"] * n
    return "answered" if status == 200 and is_full else f"good, HTTP {status}: {reply[-200:]}"


def soak() -> Iterator[list[object]]:
    from tests.serving import save_tiny_gguf

    with (
        tempfile.TemporaryDirectory() as folder,
        serving(*OURS, save_tiny_gguf(Path(folder)), "--preset", "fiction", "--vary", "names") as served,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        outcomes = Counter[str]()
        for done, outcome in enumerate(pool.map(visit, [served] * REQUESTS, range(REQUESTS)), 1):
            outcomes[outcome] += 1
            if done % (REQUESTS // LOOKS) == 0:
                counts = [outcomes[name] for name in ("answered", "hung up", "refused")]
                yield [done, *counts, done - sum(counts), round(served.process.memory_info().rss / 1e6)]
        time.sleep(1)
        if faults := outcomes.keys() - {"answered", "hung up", "refused"}:
            raise SystemExit(f"some requests went wrong: {faults}")
        if left := json.loads(served.ask(None, "/health")[1])["replies"]:
            raise SystemExit(f"{left} places are still taken")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["throughput", "soak"])
    parser.add_argument("--model", type=Path, help="[default: SmolLM2-135M-Instruct in Q8_0]")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--own-kernels", action="store_true", help="Run llama-server just as it was built.")
    given = parser.parse_args()
    print(f"{describe_machine()}, {thread_count()} threads")
    if given.part != "throughput":
        headings = ["requests", "answered in full", "hung up", "refused", "went wrong", "the server's MB"]
        print_table(f"{CLIENTS} clients on a tiny model", headings, soak())
    if given.part != "soak":
        if not given.model and not FILES["Q8_0"].exists():
            make_files()
        headings = ["clients", "sampler", "semtemp", "llama-server", "ratio", "ratio by CPU time"]
        rows = throughput(given.model or FILES["Q8_0"], given.rounds, given.own_kernels)
        print_table("Tokens a second", headings, rows)
