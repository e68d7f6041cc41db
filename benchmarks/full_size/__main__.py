"""What Hilum costs as the data grows: CPU time, wall time, requests to a bucket, and memory."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.full_size import commands, inputs
from benchmarks.full_size.meter import open_meter, print_head, print_row
from benchmarks.full_size.paths import PATHS


def measure_paths(bench, scratch):
    bench.tiny = inputs.unpack_tiny_models(scratch / "models")
    print_head("Work")
    for name in bench.only:
        for scale in bench.scales:
            (folder := scratch / f"{name}-{scale}").mkdir()
            for title, cost in PATHS[name](bench, folder, scale):
                print_row(cost, title)
            shutil.rmtree(folder)


def measure_commands(bench, scratch):
    print_head("Command", "Input", "In a")
    sizes = [("scans", n) for n in bench.scans] + [("slices", n) for n in bench.slices]
    for kind, count in sizes:
        for where in bench.places:
            (folder := scratch / f"{kind}-{count}-{where}").mkdir()
            place = f"{bench.meter.bucket}/{folder.name}" if where == "bucket" else folder
            for arguments in getattr(commands, f"on_{kind}")(folder, count, place):
                print_row(bench.meter.hilum(*arguments), arguments[0], f"{count:,} {kind}", where)
            shutil.rmtree(folder)


def compare_checkouts(bench, scratch):
    """Predict with the other checkout's code and with this one's, in turn."""
    print_head("Code")
    costs = []
    for number, checkout in enumerate([bench.checkout, Path(__file__).parents[2]]):
        code = {"PYTHONPATH": str(checkout / "src")}
        bench.meter.hilum("--version", **code)
        options = "--threshold=0.5", "--out", scratch / str(number)
        costs.append(bench.meter.hilum("predict", bench.detector, *bench.series, *options, **code))
        print_row(costs[-1], str(checkout))
    print(f"\nThis checkout takes {costs[1].wall_s / costs[0].wall_s:.2f} of the wall time.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    tables = parser.add_subparsers(required=True)
    (paths := tables.add_parser("paths")).set_defaults(measure=measure_paths)
    paths.add_argument("--only", nargs="+", choices=PATHS, default=PATHS)
    paths.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    paths.add_argument("--classifier", help="a model file, in place of a tiny one")
    (each := tables.add_parser("commands")).set_defaults(measure=measure_commands)
    each.add_argument("--scans", nargs="*", type=int, default=[20, 888])
    each.add_argument("--slices", nargs="*", type=int, default=[400, 400_000])
    each.add_argument("--places", nargs="+", default=["folder", "bucket"])
    (beside := tables.add_parser("beside")).set_defaults(measure=compare_checkouts)
    beside.add_argument("checkout", type=Path)
    for table in (paths, beside):
        table.add_argument("--detector", required=table is beside, help="a model file")
        table.add_argument("--series", nargs="+", default=[], help="a folder for each DICOM series")
    bench = parser.parse_args()
    with TemporaryDirectory() as scratch, open_meter(Path(scratch)) as bench.meter:
        bench.measure(bench, Path(scratch))


if __name__ == "__main__":
    main()
