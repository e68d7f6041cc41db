"""Following a tutorial as its reader does: each `sh` block in turn, in one shell."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.commands import ROOT

# Commands, and perhaps some lines of their output.
BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


def tutorial(name):
    return (ROOT / f"docs/tutorial-{name}.md").read_text()


def follow(page, folder):
    """Every command must succeed, and print what the page shows. Returns each block's output."""
    blocks = BLOCK.findall(page)
    assert len(blocks) == page.count("```sh")
    assert sum(bool(shown) for _, shown in blocks) == page.count("```text")
    outputs = _run([commands for commands, _ in blocks], folder)
    for (commands, shown), output in zip(blocks, outputs, strict=True):
        print(commands, output, sep="\n")
        assert is_excerpt(shown, output), f"{commands}\ndid not print\n{shown}"
    return outputs


def is_excerpt(shown, output):
    """Its lines are whole lines of the output, in order. Spaces may vary, and … is any text."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    patterns = (re.escape(" ".join(line.split())).replace("…", ".*") for line in shown.splitlines())
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def _run(blocks, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with TemporaryDirectory() as kept:
        script = "".join(
            f"exec >{kept}/{number} 2>{kept}/errors\n{commands}"
            for number, commands in enumerate(blocks)
        )
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            shell.wait(timeout=1500)
        finally:
            with suppress(ProcessLookupError):  # what it started in the background
                os.killpg(shell.pid, signal.SIGTERM)
        files = (Path(kept, str(number)) for number in range(len(blocks)))
        outputs = [file.read_text() for file in files if file.exists()]
        errors = Path(kept, "errors").read_text()[-3000:]
    assert shell.returncode == 0, f"{blocks[len(outputs) - 1]}\n{outputs[-1]}\n{errors}"
    return outputs
