import json
import os
import subprocess
import sys

from tests.support.commands import ROOT


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    def python(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=tmp_path, **options)

    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    python("-m", "pip", "install", "--no-deps", "--target", "site", *tmp_path.glob("*.whl"))
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = python("-c", "import hilum; print(hilum.__file__)", env=environment).stdout
    assert where.decode().startswith(str(tmp_path))

    run = json.loads(python("-m", "hilum", "demo", "--json", env=environment).stdout)
    assert "synthetic" in run["metrics"]["caveat"]
    assert run["metrics"]["cpm"] > 0.7


def test_a_git_url_installs_every_committed_file_of_the_package(tmp_path):
    """They are the files of the wheel, which the test above runs."""
    listing = ["git", "-C", ROOT / "src", "ls-tree", "-r", "--name-only", "HEAD", "hilum"]
    committed = subprocess.check_output(listing, text=True).splitlines()
    options = ["--no-deps", "--no-build-isolation", "--no-compile", "--target", tmp_path]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, f"git+{ROOT.as_uri()}"], check=True
    )
    assert committed
    assert [name for name in committed if not (tmp_path / name).is_file()] == []

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([tmp_path / "bin/hilum", "demo", "--help"], env=environment, check=True)
