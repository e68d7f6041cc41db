"""`hilum doctor`: check this machine before a run depends on it."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import typer

from hilum.cli.common import AsJson, Changes, StoreUri, print_json
from hilum.cli.tables import measure_width, wrap
from hilum.doctor.findings import Finding
from hilum.errors import HilumError, RefusalError, pluralise


def doctor(
    gpus: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help="How many GPUs must work. Default: all that are found."
        ),
    ] = None,
    timeout_s: Annotated[
        float,
        typer.Option(
            "--timeout",
            metavar="SECONDS",
            min=1,
            help="Seconds for each GPU, and for the all-reduce.",
        ),
    ] = 60,
    benchmark: Annotated[
        bool, typer.Option("--benchmark", help="Also time the GPU recipe on generated scans.")
    ] = False,
    changes: Changes = None,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Check this machine's GPUs, shared memory, scratch space and store."""
    recipe = None
    if benchmark:
        from hilum.doctor.benchmark import load_recipe

        recipe = load_recipe(changes or [])
    elif changes:
        raise RefusalError("--set changes the recipe of the benchmark. Add --benchmark.")

    findings = []
    for finding in _run_checks(gpus, timeout_s, store):
        findings.append(finding)
        if not as_json:
            outcome = "ok" if finding.passed else "FAILED"
            lines = wrap(f"{outcome:8}{finding.check:15}", finding.message, measure_width())
            print(*lines, sep="\n", flush=True)
    failed = [finding.check for finding in findings if not finding.passed]
    figures = None
    try:
        if recipe and not failed:
            from hilum.doctor.benchmark import run_benchmark

            figures = run_benchmark(recipe)
    finally:
        if as_json:
            print_json({"checks": [one._asdict() for one in findings], "benchmark": figures})
        elif figures:
            _print_figures(figures)
    if failed:
        raise HilumError(f"These checks failed: {', '.join(failed)}.")


def _run_checks(gpus: int | None, timeout_s: float, store: str | None) -> Iterator[Finding]:
    from hilum.doctor.storage import check_scratch, check_shared_memory, check_store

    yield Finding.of("Shared memory", check_shared_memory)
    yield Finding.of("Scratch space", check_scratch)
    yield Finding.of("Store", partial(check_store, store))
    if gpus != 0:
        from hilum.doctor.gpus import check_gpus

        yield from check_gpus(gpus, timeout_s)


def _print_figures(figures: dict[str, Any]) -> None:
    processes = pluralise(figures["processes"], "process", "processes")
    steps, batch = pluralise(figures["steps"], "step"), pluralise(figures["batch_size"], "sample")
    print(f"\n{processes} ({figures['device']}), {figures['precision']}, {steps} of {batch}")
    lines = [
        "Step time    {step_ms:.0f} ms",
        "Data wait    {data_wait_share:.0%}",
        "Peak memory  {peak_memory_gb:.2f} GB in each process",
    ]
    print("\n".join(lines).format_map(figures))
