"""Axes in the book's style, one look per method, and curves and dots with intervals."""

import zlib
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..experiments.summaries import check_columns
from .tables import exponent_form, number

# Okabe and Ito's colour-blind-safe palette. Markers and dashes repeat the distinction.
ORANGE, SKY, GREEN = "#E69F00", "#56B4E9", "#009E73"
BLUE, RED, PINK = "#0072B2", "#D55E00", "#CC79A7"
# A method takes the first look whose key occurs in its name.
LOOKS = {
    "truth": ("black", "", ":"),
    "evaluate": ("#332288", "*", "-"),
    "learned model": ("#882255", "X", "--"),
    "fitted q": ("#999933", "h", "-"),
    "exact": ("#555555", "", "--"),
    "ceiling": ("#555555", "", "--"),
    "expected": (GREEN, "D", "-"),
    "additive": (GREEN, "D", "-"),
    "target": (SKY, "v", "--"),
    "tilt": (SKY, "v", "--"),
    "product": (ORANGE, "P", "--"),
    "running": (GREEN, "P", "--"),
    "shrunk": (GREEN, "D", "-"),
    "doubly robust": (GREEN, "D", "-"),
    "weighted": (ORANGE, "P", "--"),
    "importance sampling": (PINK, "^", "-"),
    "forgetful": ("#882255", "X", "--"),
    "true online": (GREEN, "D", "-"),
    "gradient td": (GREEN, "D", "-"),
    "every-visit": (ORANGE, "P", "--"),
    "psec": (BLUE, "s", "-"),
    "monte carlo": (PINK, "^", "-"),
    "td": (RED, "o", "-"),
    "sarsa": (RED, "o", "-"),
}
OTHERS = ["#332288", "#44AA99", "#882255", "#999933", "#666666"]


def style(method: str) -> dict[str, Any]:
    """Matplotlib keywords (colour, marker, dashes, label) that mark this method in every figure.

    Returns:
        A dictionary, to pass to `plot`.

    Example:
        >>> display.style("Batch TD")["color"] == display.style("TD(0)")["color"]
        True
    """
    name = method.casefold()
    other = (OTHERS[zlib.crc32(name.encode()) % len(OTHERS)], "o", "-")
    colour, marker, dashes = next((look for key, look in LOOKS.items() if key in name), other)
    return {"color": colour, "marker": marker, "ms": 4, "ls": dashes, "label": literal(method)}


def literal(label: Any) -> str:
    """Text that matplotlib will not read as a formula."""
    return str(label).replace("$", r"\$")


def axes(
    xlabel: str = "",
    ylabel: str = "",
    log: str = "",
    size: tuple[float, float] = (5.4, 3.3),
    **more: Any,
) -> Axes:
    """A new figure's axes, sized to stay legible on a phone.

    Args:
        xlabel: The horizontal axis's label.
        ylabel: The vertical axis's label.
        log: "x", "y" or "xy": which axes are logarithmic.
        size: Width and height in inches.
        **more: Passed to ``Axes.set``, such as `title` or `ylim`.

    Returns:
        Matplotlib axes.

    Example:
        >>> display.axes("Episodes", "Error", log="xy").get_yscale()
        'log'
    """
    ax = Figure(figsize=size).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    ax.set_axisbelow(True)
    ax.set_prop_cycle(color=OTHERS)
    for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        if name in log:
            ax.set(**{f"{name}scale": "log"})
            axis.set_major_locator(_LogTicks())
            axis.set_major_formatter(_LogLabels())
            axis.set_minor_locator(ticker.NullLocator())
    ax.set_xlabel(xlabel, fontsize=11)
    ax.set_ylabel(ylabel, fontsize=11)
    ax.set(**more)
    return ax


class _LogTicks(ticker.LogLocator):
    """Powers of ten, with 2 and 5 between them when the range is short."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        short = 0 < vmin < vmax < 300 * vmin
        return ticker.LogLocator(subs=(1, 2, 5) if short else (1,), numticks=8).tick_values(
            vmin, vmax
        )


class _LogLabels(ticker.Formatter):
    """Plain numbers, unless some tick in view needs a power of ten."""

    def __call__(self, value: float, pos: int | None = None) -> str:
        low, high = sorted(self.axis.get_view_interval()) if self.axis else (value, value)
        if (low > 1e-4 and high < 1e6) or 1 <= value <= 10:
            return number(value)
        return exponent_form(value, digits=1).removeprefix("1×")


def _statistic(summary: pd.DataFrame, statistic: str, floor: float) -> np.ndarray:
    names = (
        ["mean", "low", "high"] if statistic == "mean" else ["median", "median_low", "median_high"]
    )
    check_columns(summary, names)
    return np.maximum(summary[names].to_numpy(dtype=float).T, floor)


def curves(
    summary: pd.DataFrame,
    ax: Axes | None = None,
    x: str = "episodes",
    statistic: str = "mean",
    floor: float = -np.inf,
) -> Axes:
    """One line per method, with its 95% band, from the table that `summarise` returns.

    Args:
        summary: The table.
        ax: Where to draw; by default, new log-log axes of MSVE against episodes.
        x: The column for the horizontal axis.
        statistic: "mean" or "median".
        floor: Draw smaller values at this height, so that an exact 0 shows on a log axis.

    Returns:
        The axes, for `figure` or `slider`.

    Example:
        >>> trials = pl.recorded("cartpole-confirmation")
        >>> len(display.curves(pl.summarise(trials)).lines)
        2
    """
    ax = ax or axes("Episodes in the batch", f"{statistic.capitalize()} MSVE", log="xy")
    for method, rows in summary.sort_values(x, kind="stable").groupby("method", sort=False):
        look, (centre, low, high) = style(str(method)), _statistic(rows, statistic, floor)
        taken = [line.get_color() for line in ax.lines]
        if look["color"] in OTHERS and look["color"] in taken:
            look["color"] = min(OTHERS, key=taken.count)
        ax.plot(rows[x], centre, markevery=max(1, len(rows) // 15), **look)
        ax.fill_between(rows[x], low, high, color=look["color"], alpha=0.18, lw=0)
    return ax


def intervals(summary: pd.DataFrame, ax: Axes, y: str = "method", statistic: str = "mean") -> Axes:
    """A row for each value of column `y`, with a dot and a 95% bar for each method in it.

    Returns:
        The axes, for `figure` or `slider`.

    Example:
        >>> trials = pl.recorded("cartpole-confirmation")
        >>> ax = display.intervals(pl.summarise(trials), display.axes("MSVE"), y="episodes")
    """
    labels = list(dict.fromkeys(summary[y]))
    groups = list(summary.groupby("method", sort=False))
    for index, (method, rows) in enumerate(groups):
        shift = 0 if y == "method" else 0.22 * (index - (len(groups) - 1) / 2)
        heights = np.array([labels.index(label) + shift for label in rows[y]])
        look, (centre, low, high) = style(str(method)), _statistic(rows, statistic, -np.inf)
        look |= {"ls": "", "ms": 6, "marker": look["marker"] or "o"}
        ax.hlines(heights, low, high, color=look["color"])
        ax.plot(centre, heights, **(look | {"label": None} if y == "method" else look))
    ax.set_yticks(range(len(labels)), [literal(label) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return ax
