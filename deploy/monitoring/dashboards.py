"""Writes the Grafana dashboards into the folder given as the argument."""

import re
import sys
from pathlib import Path

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    table,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import VizOrientation
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from hilum.scoring.froc import POINT_NAMES

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
NAMESPACE = 'namespace="$namespace"'
ONE_RUN, ONE_TEMPLATE = 'run="$run"', 'template=~"$template"'


def scoped(expression, scope=""):
    """Limits each of Hilum's metrics to the chosen namespace, and to `scope`."""

    def add_matchers(found):
        return f"{found[1]}{{{', '.join(filter(None, [NAMESPACE, scope, found[2]]))}}}"

    return re.sub(r"(hilum_\w+)(?:\{([^}]*)\})?", add_matchers, expression)


def panel(kind, title, queries, unit="none", span=8, scope=""):
    """`queries` maps legends to expressions. Only time series look back; the rest show now."""
    built = kind.Panel().title(title).datasource(SOURCE).unit(unit).span(span)
    for ref, (legend, expression) in zip("ABCDEFGH", queries.items(), strict=False):
        query = (
            prometheus.Dataquery().ref_id(ref).expr(scoped(expression, scope)).legend_format(legend)
        )
        query = query.range() if kind is timeseries else query.instant()
        built.with_target(query.format(PromQueryFormat.TABLE) if kind is table else query)
    if kind is timeseries:
        built.legend(common.VizLegendOptions().show_legend(True))
    elif kind is table:
        built.show_header(True)
    else:
        built.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        traffic_light(built, (None, "blue"))  # Grafana's default turns red from 80
    if kind is bargauge:
        built.orientation(VizOrientation.HORIZONTAL).min(0)
    return built.height(4 if kind is stat else 8)


def joined_table(title, columns, units, scope=""):
    """One row for each run, and one column for each query."""
    built = panel(table, title, columns, span=24, scope=scope)
    names = {f"Value #{ref}": name for ref, name in zip("ABCDEFGH", columns, strict=False)}
    hidden = {"Time": True} | {key: True for key, name in names.items() if name.startswith("_")}
    built.with_transformation(model.DataTransformerConfig("merge", options={}))
    options = {"excludeByName": hidden, "renameByName": names}
    built.with_transformation(model.DataTransformerConfig("organize", options=options))
    for column, unit in units.items():
        built.override_by_name(column, [model.DynamicConfigValue("unit", unit)])
    url = "/d/hilum-run?var-run=${__value.raw}&${namespace:queryparam}&${datasource:queryparam}"
    link = {"title": "Open", "url": url}
    return built.override_by_name("run", [model.DynamicConfigValue("links", [link])])


def variable(label, series):
    query = dashboard.QueryVariable(label).id(label).datasource(SOURCE)
    query.query(f"label_values({series}, {label})")
    return query.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)


def board(uid, title, since, variables, panels):
    built = dashboard.Dashboard(f"Hilum: {title}").uid(uid).tags(["hilum"]).time(since, "now")
    built.refresh("30s").with_variable(
        dashboard.DatasourceVariable("datasource").type("prometheus")
    )
    built.link(
        dashboard.DashboardLink("Hilum")
        .type(model.DashboardLinkType.DASHBOARDS)
        .tags(["hilum"])
        .include_vars(True)
    )
    for each in (variable("namespace", "hilum_controller_leader"), *variables):
        built.with_variable(each)
    for number, each in enumerate(panels, 1):
        built.with_panel(each.id(number))
    return built.build()


def traffic_light(built, *steps):
    """`steps` are pairs of the lowest value and its colour."""
    colours = [model.Threshold(value=value, color=colour) for value, colour in steps]
    return built.thresholds(
        dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(colours)
    )


def all_runs():
    def count(phase, colour):
        runs = f'sum(max by (run) (hilum_run_phase{{phase="{phase}"}})) or vector(0)'
        return traffic_light(panel(stat, phase, {phase: runs}, span=3), (None, "text"), (1, colour))

    leader = panel(
        stat, "Controller at work", {"": "max(hilum_controller_leader) or vector(0)"}, "bool", 6
    )
    colours = {
        "Running": "blue",
        "Waiting": "orange",
        "AwaitingReview": "purple",
        "Suspended": "text",
        "Complete": "green",
        "Failed": "red",
    }
    columns = {
        "_phase": "max by (run, phase) (hilum_run_phase == 1)",
        "_reason": "max by (run, reason) (hilum_run_info)",
        "done": 'max by (run) (hilum_run_steps{state="Done"})'
        " / sum by (run) (max by (run, state) (hilum_run_steps))",
        "duration": "max by (run) (hilum_run_duration_seconds)",
        "queue wait": "max by (run) (hilum_run_queue_wait_seconds_total)",
        "GPU hours": "max by (run) (hilum_run_gpu_seconds_total) / 3600",
        "retries": "max by (run) (hilum_run_retries_total)",
        "disruptions": "max by (run) (hilum_run_disruptions_total)",
    }
    passes = "sum by (le) (rate(hilum_controller_pass_duration_seconds_bucket[$__rate_interval]))"
    errors = "sum(increase(hilum_controller_pass_errors_total[$__rate_interval]))"
    steps = 'sum by (state) (max by (run, state) (hilum_run_steps{state!="Done"}))'
    silence = "time() - max by (run, step) (hilum_step_last_progress_timestamp_seconds)"
    gpus = "max by (run) (rate(hilum_run_gpu_seconds_total[$__rate_interval]))"
    graphs = [
        ("Steps", "{{state}}", steps, "none"),
        ("Training loss", "{{run}} {{step}}", "max by (run, step) (hilum_training_loss)", "none"),
        ("Time since progress", "{{run}} {{step}}", silence, "s"),
        ("GPUs in use", "{{run}}", gpus, "none"),
        ("Controller pass", "99th percentile", f"histogram_quantile(0.99, {passes})", "s"),
        ("Controller errors", "errors", errors, "none"),
    ]
    return board(
        "hilum-runs",
        "all runs",
        "now-24h",
        [],
        [
            *(count(phase, colour) for phase, colour in colours.items()),
            traffic_light(leader, (None, "red"), (1, "green")),
            joined_table(
                "Runs", columns, {"done": "percentunit", "duration": "s", "queue wait": "s"}
            ),
            *(
                panel(timeseries, title, {legend: query}, unit)
                for title, legend, query, unit in graphs
            ),
        ],
    )


def one_run():
    def per_step(title, expression, unit="none"):
        return panel(
            timeseries, title, {"{{step}}": f"max by (step) ({expression})"}, unit, scope=ONE_RUN
        )

    def figure(title, legend, expression, unit="none", kind=stat):
        return panel(kind, title, {legend: expression}, unit, scope=ONE_RUN)

    steps_left = "hilum_training_steps_planned - hilum_training_steps_done"
    # DCGM's own pod label is renamed where Prometheus adds one.
    by_pod = 'label_replace(DCGM_FI_DEV_GPU_UTIL, "pod", "$1", "exported_pod", "(.+)")'
    gpu_use = (
        f"max by (pod, gpu) ({by_pod}) and on (pod) hilum_step_last_progress_timestamp_seconds"
    )
    scans = "max by (outcome) (hilum_run_scans) or sum by (outcome) (hilum_preprocess_scans_total)"
    return board(
        "hilum-run",
        "one run",
        "now-12h",
        [variable("run", scoped("hilum_run_info"))],
        [
            figure("Steps", "{{state}}", "max by (state) (hilum_run_steps)"),
            figure("Scans", "{{outcome}}", scans),
            figure("Steps from the cache", "", "max(hilum_run_cache_hits_total)"),
            per_step("Loss", "hilum_training_loss"),
            figure(
                "Parts of the loss",
                "{{part}}",
                "avg by (part) (hilum_training_loss_part)",
                kind=timeseries,
            ),
            per_step("Validation score", "hilum_training_validation_score"),
            per_step(
                "Time left", f"({steps_left}) / (deriv(hilum_training_steps_done[30m]) > 0)", "s"
            ),
            per_step("Samples per second", "hilum_training_samples_per_second"),
            per_step("Waiting for data", "hilum_training_data_wait_ratio", "percentunit"),
            figure("GPU use (DCGM)", "{{pod}} {{gpu}}", gpu_use, "percent", timeseries),
            per_step("GPU memory", "hilum_training_gpu_memory_bytes", "bytes"),
            per_step("Learning rate", "hilum_training_learning_rate", "sci"),
            per_step(
                "Age of the checkpoint",
                "time() - hilum_training_last_checkpoint_timestamp_seconds",
                "s",
            ),
            figure(
                "Time by kind of step",
                "{{kind}}",
                "max by (kind) (hilum_run_step_seconds_total)",
                "s",
                bargauge,
            ),
            figure(
                "Best validation score",
                "{{model}}",
                "max by (model) (hilum_run_validation_score)",
                kind=bargauge,
            ).max(1),
        ],
    )


def model_quality():
    def per_model(metric):
        return f"max by (run, model, caveat) ({metric})"

    columns = {
        "CPM, accuracy or Dice": per_model("hilum_model_score_ratio"),
        "from": per_model('hilum_model_score_bound_ratio{bound="lower"}'),
        "to": per_model('hilum_model_score_bound_ratio{bound="upper"}'),
        **{
            name: per_model(f"hilum_model_{name}_ratio")
            for name in ("accuracy", "sensitivity", "specificity")
        },
    }
    points = {
        point: per_model(f'hilum_model_froc_sensitivity_ratio{{false_positives="{point}"}}')
        for point in POINT_NAMES
    }
    # Of each template's complete runs, the one that started last.
    complete = f"max by (run, template) (hilum_model_score_ratio{{{ONE_TEMPLATE}}} * 0)"
    started = "max by (run) (hilum_run_start_timestamp_seconds)"
    newest = f"topk by (template) (1, {complete} + on (run) group_left () {started})"

    def latest(metric):
        return f"max by (template, caveat) ({metric} and on (run) {newest})"

    history = {
        "{{template}}, caveat {{caveat}}": latest('hilum_model_score_ratio{final="true"}'),
        "{{template}}, lower": latest('hilum_model_score_bound_ratio{final="true", bound="lower"}'),
        "{{template}}, upper": latest('hilum_model_score_bound_ratio{final="true", bound="upper"}'),
    }
    by_run = {
        "{{run}}, caveat {{caveat}}": 'max by (run, caveat) (hilum_model_score_ratio{final="true"})'
    }
    return board(
        "hilum-quality",
        "model quality",
        "now-90d",
        [variable("template", scoped("hilum_run_info")).multi(True).include_all(True)],
        [
            panel(
                timeseries,
                "Latest retraining, with its 95% interval",
                history,
                span=14,
            ).decimals(3),
            panel(bargauge, "Score of each run", by_run, span=10, scope=ONE_TEMPLATE)
            .max(1)
            .decimals(3),
            joined_table(
                "FROC: sensitivity by false positives per scan", points, {}, ONE_TEMPLATE
            ).decimals(3),
            joined_table("Scores on the test patients", columns, {}, ONE_TEMPLATE).decimals(3),
        ],
    )


if __name__ == "__main__":
    for built in (all_runs(), one_run(), model_quality()):
        text = JSONEncoder(sort_keys=True, indent=1).encode(built)
        (Path(sys.argv[1]) / f"{built.uid}.json").write_text(f"{text}\n")
