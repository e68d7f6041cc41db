import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from hilum.errors import RefusalError
from hilum.spec.training import Training
from hilum.training.devices import compute_dtype, require_device
from hilum.training.history import History
from hilum.training.loop import learning_rate
from tests.support.commands import ROOT


def torchrun(processes, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    worker = ["-m", "tests.support.torchrun_cases", *map(str, arguments)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [*launcher, *options, *worker], cwd=ROOT, env=environment, check=True, timeout=300
    )


def test_gradients_are_the_same_however_the_batch_is_split(tmp_path):
    def gradients(processes, accumulation):
        torchrun(processes, "gradients", tmp_path / f"{processes}-{accumulation}", accumulation)
        return load_file(tmp_path / f"{processes}-{accumulation}")

    alone = gradients(1, 1)
    assert sum(gradient.norm() for gradient in alone.values()) > 1
    torch.testing.assert_close(gradients(2, 1), alone, atol=1e-6, rtol=1e-4)
    torch.testing.assert_close(gradients(2, 2), alone, atol=1e-6, rtol=1e-4)


def test_a_stopped_training_goes_on_as_if_it_had_not_been(tmp_path):
    torchrun(2, "resumption", tmp_path / "facts")
    assert json.loads((tmp_path / "facts").read_text()) == {
        "steps_after_resuming": 6,
        "same_weights": True,
        "same_scores": True,
        "mined_scans": ["0", "1", "2"],
        "timed_checkpoints": 12 + 3,  # each step, and each epoch's validation
    }


def test_the_rate_warms_up_and_then_decays():
    spec = Training(epochs=1, steps_per_epoch=1000, warmup_steps=9)
    rates = [learning_rate(step, 0.01, spec) for step in (0, 9, 500, 999)]
    assert rates == pytest.approx([0.001, 0.01, 0.005, 0], abs=1e-5)


def test_the_best_epoch_is_the_latest_of_equals():
    assert History(validation_scores=[0.2, 0.9, 0.9, 0.5]).best_epoch == 3


def test_too_few_gpus_are_refused():
    with pytest.raises(RefusalError, match="99 GPU"):
        require_device("gpu", needed=99)


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [((6, 1), torch.float32), ((7, 5), torch.float16), ((8, 6), torch.bfloat16)],
)
def test_mixed_precision_follows_the_card(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert compute_dtype(torch.device("cuda"), "mixed") == dtype
    assert compute_dtype(torch.device("cuda"), "full") == torch.float32
    assert compute_dtype(torch.device("cpu"), "mixed") == torch.float32
