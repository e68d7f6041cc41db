"""Running all of a step's shards at once, as the pods of a Job run."""

import subprocess
import sys


def run_shards(uri, count):
    command = [sys.executable, "-m", "hilum", "step", uri, "--shard"]
    shards = [subprocess.Popen([*command, str(number)]) for number in range(count)]
    sys.exit(max(abs(shard.wait()) for shard in shards))
