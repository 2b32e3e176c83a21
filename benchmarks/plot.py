# /// script
# dependencies = ["matplotlib"]
# ///
"""Draw the first table of docs/performance.md: uv run benchmarks/plot.py"""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent / "docs"

table = re.search(
    r"^\| CPU ms per run.*?(?=^\| Geo)", (DOCS / "performance.md").read_text(), re.M | re.S
)
head, _, *rows = (
    [cell.strip() for cell in line.split("|")[1:-3]] for line in table[0].splitlines()
)
figure, panels = pyplot.subplots(2, 3, figsize=(10, 4.2), sharey=True, layout="constrained")
for panel, (workload, *cells) in zip(panels.flat, rows, strict=True):
    times = [float(cell.replace(",", "")) for cell in cells]
    bars = panel.barh(head[1:], times, color=["#2563eb", *["#b6bdc9"] * (len(times) - 1)])
    panel.bar_label(bars, cells, padding=3, fontsize=9)
    panel.set_title(workload, loc="left", fontsize=10, fontweight="bold")
    panel.set(xticks=[], xlim=(0, 1.2 * max(times)), ylim=(len(times) - 0.5, -0.5))
    panel.tick_params(length=0, labelsize=9)
    panel.spines[:].set_visible(False)
figure.suptitle("CPU milliseconds for one run; less is better", fontsize=11)
figure.savefig(DOCS / "images" / "performance.png", dpi=110, metadata={"Software": None})
