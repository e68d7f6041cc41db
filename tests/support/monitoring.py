import json
import subprocess

from tests.support.cluster import CHART


def dashboard_queries():
    """Pairs of a panel's title and one of its expressions."""
    for path in sorted((CHART / "dashboards").iterdir()):
        for panel in json.loads(path.read_text())["panels"]:
            yield from ((panel["title"], target["expr"]) for target in panel["targets"])


def assert_well_formed(promtool, exposition):
    done = subprocess.run(
        [promtool, "check", "metrics"], input=exposition, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
