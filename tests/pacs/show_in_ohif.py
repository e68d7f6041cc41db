"""Predict on a scan, send the results to Orthanc, and photograph them in the OHIF viewer.

python -m tests.pacs.show_in_ohif OHIF SCAN PICTURE MODEL [OPTION...]

OHIF is the folder of the built viewer. The options are those of `hilum predict`.
"""

import json
import mimetypes
import re
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from tests.support.commands import hilum
from tests.support.gateway import Answer, Gateway
from tests.support.orthanc import Orthanc
from tests.support.programs import program

SOURCE = {
    "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
    "sourceName": "orthanc",
    "configuration": {
        "qidoRoot": "/dicom-web",
        "wadoRoot": "/dicom-web",
        "imageRendering": "wadors",
        "thumbnailRendering": "wadors",
        "enableStudyLazyLoad": True,
    },
}
CONFIGURATION = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "investigationalUseDialog": {"option": "never"},
    "dataSources": [SOURCE],
    "defaultDataSourceName": "orthanc",
}
SLICE_NUMBER = re.compile(r"\(\d+/\d+\)")
SETTLE_MS = 5000  # OHIF gives no sign that it has drawn everything
BROWSER_OPTIONS = [
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def serve_viewer(viewer, request):
    if request.path.startswith("/dicom-web"):
        return None
    if request.path == "/app-config.js":
        script = f"window.config = {json.dumps(CONFIGURATION)};"
        return Answer(200, script.encode(), {"Content-Type": "text/javascript"})
    file = (viewer / request.path.lstrip("/")).resolve()
    if not (file.is_file() and file.is_relative_to(viewer)):
        file = viewer / "index.html"
    kind = mimetypes.guess_type(file)[0] or "application/octet-stream"
    return Answer(200, file.read_bytes(), {"Content-Type": kind})


def read_slice_number(pane):
    return int(re.search(r"\((\d+)/\d+\)", pane.get_by_text(SLICE_NUMBER).inner_text())[1])


def show_side_by_side(page, titles):
    """Open the SEG on the left and the SR on the right, both on the slice that the SR marks."""
    page.get_by_text(SLICE_NUMBER).wait_for()
    page.locator("[data-cy=Layout]").click()
    page.locator("[data-cy=Layout-1-0]").click()
    left, right = (page.locator("[data-cy=viewport-pane]").nth(n) for n in (0, 1))
    right.click()
    page.get_by_text(titles["SR"]).first.dblclick()
    right.get_by_text("Volume:").wait_for()
    left.click()
    page.get_by_text(titles["SEG"]).first.dblclick()
    page.locator("[data-cy=yes-hydrate-btn]").click()
    page.wait_for_timeout(SETTLE_MS)
    steps = read_slice_number(right) - read_slice_number(left)
    for _ in range(abs(steps)):
        page.keyboard.press("ArrowDown" if steps > 0 else "ArrowUp")
        page.wait_for_timeout(300)
    page.wait_for_timeout(SETTLE_MS)
    assert read_slice_number(left) == read_slice_number(right)


def photograph(address, results, picture):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=BROWSER_OPTIONS
        )
        page = browser.new_page(viewport={"width": 1900, "height": 640})
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: print(f"OHIF: {error}", file=sys.stderr))
        page.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
        page.goto(f"{address}/viewer?StudyInstanceUIDs={results[0].StudyInstanceUID}")
        try:
            show_side_by_side(page, {tags.Modality: tags.SeriesDescription for tags in results})
        finally:
            page.screenshot(path=picture)


def main(viewer, scan, picture, model, *options):
    with (
        TemporaryDirectory() as folder,
        Orthanc(program("Orthanc"), Path(folder)) as orthanc,
        Gateway(orthanc) as gateway,
    ):
        orthanc.add(Path(scan))
        hilum("predict", model, scan, "--out", f"{folder}/out", "--send", orthanc.url, *options)
        gateway.rule = partial(serve_viewer, Path(viewer).resolve())
        photograph(gateway.address, orthanc.list_instances(Manufacturer="Hilum*"), picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
