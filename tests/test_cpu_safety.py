"""The CPU kernel among threads, forks and read-only folders."""

import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import semtemp

SET_UP = """
import os, sys, numpy as np, semtemp
logits = np.random.default_rng(0).normal(size=(16, 70_000)).astype(np.float32)
sampler = semtemp.Sampler(semtemp.Partition(np.arange(70_000) % 50), category_temperature=0.5)
"""


def run(script, **options):
    code = SET_UP + textwrap.dedent(script)
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_python_threads_share_a_sampler_beside_torch():
    logits = torch.randn(16, 70_000, generator=torch.Generator().manual_seed(0))
    sampler = semtemp.Sampler(semtemp.Partition(np.arange(70_000) % 50), category_temperature=0.5, top_p=0.9)

    def work(seed):
        logits @ logits.T
        return sampler.sample(logits, np.random.default_rng(seed)), sampler.log_probs(logits)[seed]

    with ThreadPoolExecutor(6) as pool:
        for seed, together in enumerate(pool.map(work, range(12))):
            for found, expected in zip(together, work(seed), strict=True):
                assert_array_equal(found, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_samples_with_its_own_random_numbers():
    child, parent = run("""
        import signal, torch
        torch.set_num_threads(4)  # a child hangs if it needs the threads that its parent has started
        whole = torch.from_numpy(logits)
        kinds = [whole.to(dtype) for dtype in (torch.float32, torch.bfloat16, torch.float16)]
        kinds += [rows.view(4, 4, -1).transpose(0, 1) for rows in kinds]
        def draw():
            for rows in kinds:
                sampler.log_probs(rows), semtemp.softmax(rows, 0.5)
            return tuple(token for rows in kinds for token in sampler.sample(rows).flatten().tolist())
        draw()
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0, "the child hung"
        else:
            signal.alarm(60)
        print(hash(draw()), flush=True)
        os._exit(0)
    """)
    assert child != parent


def test_the_compiled_kernel_is_cached_and_needs_no_torch():
    script = """
        from semtemp.sampling.kernels.cpu.rows import sample_rows
        sampler.sample(logits)
        print(len(sample_rows.stats.cache_hits), "torch" in sys.modules, "transformers" in sys.modules)
    """
    run(script)
    assert run(script) == ["1", "False", "False"]


def test_a_read_only_install_without_a_home(tmp_path):
    package = tmp_path / "semtemp"
    shutil.copytree(Path(semtemp.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions don't stop root, but nobody can make a folder where a file is.
    blocker = package / "kernels" / "cpu" / "__pycache__"
    blocker.touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    output = run(
        "print(semtemp.__file__, len(sampler.sample(logits)))",
        env=os.environ | blocked | {"PYTHONPATH": str(tmp_path)},
    )
    assert output == [str(package / "__init__.py"), "16"]
