from prometheus_client import generate_latest

from hilum.monitoring.catalogue import LIVE
from hilum.monitoring.live import LiveMetrics
from tests.support.commands import hilum
from tests.support.monitoring import assert_well_formed


def test_a_real_runs_log_gives_every_live_metric(run, store, promtool):
    metrics = LiveMetrics("tiny", "step")
    for line in hilum("logs", f"tiny/{run['id']}", "--store", store).stdout.splitlines():
        metrics.read(line)

    def value(name, **labels):
        return metrics.registry.get_sample_value(name, {"run": "tiny", "step": "step", **labels})

    assert value("hilum_training_steps_done") == value("hilum_training_steps_planned") == 300
    assert value("hilum_preprocess_scans_total", outcome="accepted") == 4
    assert 0 < value("hilum_training_data_wait_ratio") < 1
    present = {sample.name for family in metrics.registry.collect() for sample in family.samples}
    assert {metric.name for metric in LIVE.values()} - present == {
        "hilum_training_gpu_memory_bytes"
    }
    exposition = generate_latest(metrics.registry).decode()
    assert "phantom" not in exposition
    assert_well_formed(promtool, exposition)
