"""The time and peak memory of `semtemp partition build`."""

import tempfile
from pathlib import Path

from benchmarks.processes import cost, save_synthetic_model
from benchmarks.timing import describe_machine, print_table
from semtemp.backends import DEFAULT_MODEL

WIDTH, HIDDEN = 262_144, 4096
# Running a model costs the same for each context, so a few show it. What depends on the width is all there.
SYNTHETIC_CONTEXTS = 64


def main() -> None:
    print(describe_machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build = ["partition", "build", "--output", folder / "partition"]
        rows = [[DEFAULT_MODEL, "default", *cost(*build)]]
        save_synthetic_model(folder, WIDTH, HIDDEN)
        options = ["--model", folder, "--contexts", SYNTHETIC_CONTEXTS]
        rows.append([f"synthetic, {WIDTH:,} by {HIDDEN:,}", SYNTHETIC_CONTEXTS, *cost(*build, *options)])
    print_table("Building the learned partition", ["model", "contexts", "seconds", "peak GB"], rows)


if __name__ == "__main__":
    main()
