"""Print the timings, and write each table that was run in full into docs/performance.md.

Arguments pick tables, such as `corners` or `tabular`, or groups of rows, such as `files`.
BENCH_ONLY=text keeps only the rows of the size tables whose name contains that text.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from . import corners, course, everyday, fqe, scale
from .timing import Comparison, duration

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
COMPARISONS: dict[str, list[Callable[[], Iterator[Comparison]]]] = {
    "everyday": everyday.GROUPS,
    "peer": [fqe.fitted_q_evaluation],
    "corners": corners.GROUPS,
    "course": [course.grading],
}
SIZES: dict[str, tuple[Any, dict[str, Any]]] = {
    "tabular": (scale.tabular, scale.TABULAR),
    "continuous": (scale.continuous, scale.CONTINUOUS),
}


def row(*cells: str) -> str:
    line = "| " + " | ".join(cells) + " |"
    print(line, flush=True)
    return line


def header(*cells: str) -> list[str]:
    return [row(*cells), row(*["---"] * len(cells))]


def against_baselines(groups: list[Any]) -> list[str]:
    lines = header("job", "time", "baseline", "time ÷ baseline's")
    for job, ours, baseline, theirs in (result for group in groups for result in group()):
        if theirs is None:
            lines.append(row(job, duration(ours), "", ""))
        else:
            ratio = f"{ours / theirs:.2g}" if theirs < 100 * ours else f"1/{theirs / ours:,.0f}"
            lines.append(row(job, duration(ours), f"{duration(theirs)}, {baseline}", ratio))
    return lines


def by_size(measure: Any, inputs: dict[str, Any]) -> list[str]:
    # A fresh process for each input keeps one's memory out of the next one's peak.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        columns = [pool.submit(measure, *arguments).result() for arguments in inputs.values()]
    return header("", *inputs) + [
        row(job, *(column[job] for column in columns)) for job in columns[0]
    ]


def write(name: str, lines: list[str]) -> None:
    table, text = "\n".join([f"<!-- {name} -->", *lines, ""]), PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(rf"<!-- {name} -->\n(\|.*\n)*", table, text), encoding="utf-8")


def main(chosen: list[str]) -> None:
    groups = {group.__name__: group for table in COMPARISONS.values() for group in table}
    if unknown := set(chosen) - {*COMPARISONS, *SIZES, *groups}:
        sys.exit(f"{unknown} is not among {[*COMPARISONS, *SIZES, *groups]}.")
    for name in chosen or [*COMPARISONS, *SIZES]:
        if name in groups:
            against_baselines([groups[name]])
        elif name in COMPARISONS:
            write(name, against_baselines(COMPARISONS[name]))
        else:
            lines = by_size(*SIZES[name])
            if "BENCH_ONLY" not in os.environ:
                write(name, lines)


if __name__ == "__main__":
    main(sys.argv[1:])
