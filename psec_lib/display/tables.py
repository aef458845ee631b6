"""Numbers and tables, formatted for reading."""

from html import escape

import numpy as np
import pandas as pd

from ..experiments.summaries import check_columns, paired, summarise


class Html:
    def __init__(self, markup: str, text: str) -> None:
        self.markup, self.text = markup, text

    def _repr_html_(self) -> str:
        return self.markup

    def __repr__(self) -> str:
        return self.text


def number(value: float, digits: int = 3) -> str:
    """A number for prose: `digits` significant figures, never in exponent form if moderate.

    Returns:
        The text.

    Example:
        >>> display.number(-1234.5), display.number(0.012345, digits=2)
        ('−1,230', '0.012')
    """
    if not np.isfinite(value):
        return {"inf": "∞", "-inf": "−∞"}.get(str(float(value)), "–")
    rounded = float(f"{value:.{digits}g}")
    if 0 < abs(rounded) < 1e-4 or abs(rounded) >= 1e7:
        return exponent_form(rounded, digits)
    return f"{rounded + 0.0:,.10g}".replace("-", "−")


def exponent_form(value: float, digits: int) -> str:
    lead, power = f"{value:.{digits - 1}e}".split("e")
    raised = str(int(power)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{lead}×10{raised}".replace("-", "−")


def table(
    summary: pd.DataFrame,
    rows: str = "method",
    columns: str = "episodes",
    value: str | None = None,
    digits: int = 3,
    title: str | None = None,
) -> Html:
    """A grid of "value (low – high)", from the table that `summarise` or `paired` returns.

    The value is by default the mean, or the ratio. A ratio has a star if Welch's p is below 0.05.
    The `title` says what is measured.

    Returns:
        An object that a notebook shows as the table.

    Example:
        >>> trials = pl.recorded("cartpole-confirmation")
        >>> shown = display.table(pl.summarise(trials), title="Mean MSVE")
    """
    value = value or ("ratio" if "ratio" in summary else "mean")
    check_columns(summary, [rows, columns, value, "low", "high"])
    cells = _with_interval(summary, value, digits)
    if "welch_p" in summary:
        cells += np.where(summary["welch_p"] < 0.05, " *", "")
    grid = summary.assign(cell=cells).pivot(index=rows, columns=columns, values="cell")
    grid = grid.loc[summary[rows].unique(), summary[columns].unique()].fillna("")
    if rows == "episodes" or columns == "episodes":
        grid = grid.rename(_episodes, axis="index" if rows == "episodes" else "columns")
        return _shown(grid.rename_axis(index=None, columns=None), title)
    return _shown(grid.rename_axis(index=None if rows == "method" else rows, columns=None), title)


def _episodes(count: int) -> str:
    return f"{count:,} episode{'s' * (count != 1)}"


def compared(trials: pd.DataFrame, baseline: str) -> Html:
    """Each method's mean and median error, and how it compares with a baseline.

    Returns:
        An object that a notebook shows as the table.

    Example:
        >>> trials = pl.recorded("cartpole-confirmation")
        >>> shown = display.compared(trials, baseline="TD")
    """
    keys = ["episodes", "method"]
    means, versus = summarise(trials).set_index(keys), paired(trials, baseline).set_index(keys)
    columns = {
        "mean MSVE": _with_interval(means, "mean", 3),
        "median": means["median"].map(number),
        f"{baseline} ÷ method": _with_interval(versus, "ratio", 2),
        "Welch's p": versus["welch_p"].map(lambda p: "< 0.001" if p < 0.001 else number(p, 2)),
    }
    grid = pd.DataFrame(columns, means.index).fillna("")
    if grid.index.get_level_values("episodes").nunique() == 1:
        return _shown(grid.droplevel("episodes").rename_axis(index=None))
    grid = grid.rename(index=_episodes, level="episodes")
    return _shown(grid.rename_axis(index=[None, None]))


def _with_interval(summary: pd.DataFrame, value: str, digits: int) -> pd.Series:
    def padded(cell: float) -> str:
        """In a table, 3.0 beside 2.9 reads better than 3."""
        text = f"{cell:#.{digits}g}".replace("-", "−")
        return number(cell, digits) if not cell or not text[-1].isdigit() or "e" in text else text

    ends = ["median_low", "median_high"] if value == "median" else ["low", "high"]
    centre, low, high = (summary[name].map(padded) for name in [value, *ends])
    return centre + " (" + low + "\u2009–\u2009" + high + ")"


def _shown(grid: pd.DataFrame, title: str | None = None) -> Html:
    markup, text = grid.to_html(border=0), grid.to_string()
    if title:
        markup = markup.replace(">", f"><caption>{escape(title)}</caption>", 1)
        text = f"{title}\n{text}"
    return Html(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>', text)
