"""How long runs that are hard to draw take to open, and how much of them goes to the browser.

python -m benchmarks.waterfall            # in Python
python -m benchmarks.waterfall --browser  # also from running the cell to the drawn rows, in JupyterLab
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from misstep.widgets.waterfall import Waterfall
from tests import awkward_runs, browser

RUNS = {"long": "30,000 spans", "deep": "5,000 deep", "large": "a 20 MB result"}


def timed(action, *arguments, clock=time.process_time):
    start = clock()
    result = action(*arguments)
    return result, f"{1000 * (clock() - start):,.0f} ms"


def in_python(bench):
    Waterfall(bench, "tangled")  # imports and templates, which a session pays for once
    print("run | CPU time to open | to select | to search | sent")
    for trace_id, name in RUNS.items():
        view, opening = timed(Waterfall, bench, trace_id)
        _, selecting = timed(setattr, view, "span_id", view.run.steps[len(view.run.steps) // 2].span_id)
        sent = len(json.dumps(view._regions)) // 1000
        _, searching = timed(setattr, view, "query", "needle")
        print(name, opening, selecting, searching, f"{sent} kB", sep=" | ")


def in_browser(bench, folder):
    with browser.chromium() as chromium, browser.jupyterlab(folder) as lab:
        page = browser.offline_page(chromium)
        lab.run(page, f"import misstep; bench = misstep.open({str(bench.store.path)!r}); bench.waterfall('tangled')")
        page.wait_for_selector(".ms-waterfall")

        def show(trace_id):
            page.evaluate(
                """code => {
                    const notebook = jupyterapp.shell.currentWidget.content;
                    notebook.activeCellIndex = 0;
                    notebook.activeCell.model.sharedModel.setSource(code);
                    jupyterapp.commands.execute('notebook:run-cell');
                }""",
                f"bench.waterfall({trace_id!r})",
            )
            page.wait_for_function(
                "id => document.querySelector('.ms-panel .ms-run-id')?.textContent === id", arg=trace_id
            )

        for trace_id, name in RUNS.items():
            print(name, "| drawn in JupyterLab after", timed(show, trace_id, clock=time.perf_counter)[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--browser", action="store_true")
    with_browser = parser.parse_args().browser
    with tempfile.TemporaryDirectory() as folder:
        bench = awkward_runs.load(Path(folder), spans=30_000, depth=5000, characters=20_000_000)
        in_python(bench)
        if with_browser:
            in_browser(bench, Path(folder))
