"""An `Estimate` as text, and as HTML for a notebook."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .labels import as_index

if TYPE_CHECKING:
    from .estimate import Estimate

SHOWN_ROWS, SHOWN_COORDINATES = 20, 6


def as_text(estimate: "Estimate") -> str:
    return f"{_summary(estimate)}\n{_head(estimate).to_string()}"


def as_html(estimate: "Estimate") -> str:
    table = _head(estimate).to_html(float_format="{:.4g}".format, border=0)
    summary = escape(_summary(estimate), quote=False)
    # The classes stop MathJax from reading a label such as $a$ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p>{table}</div>'


def as_table(
    estimate: "Estimate", with_errors: bool, rows: int | None = None, coordinates: int | None = None
) -> pd.DataFrame:
    states = estimate.states[:rows]
    columns = {"value": estimate.predict(states)}
    if estimate.fitted.stderr is not None and with_errors:
        columns["stderr"] = estimate.stderr(states)
    columns["visits"] = np.rint(estimate.visits[:rows]).astype(int)
    if estimate.untried is not None:
        columns["untried"] = estimate.untried[:rows]
    index = as_index(states[:, :coordinates] if states.ndim > 1 else states)
    return pd.DataFrame(columns, index=index.rename("state") if index.nlevels == 1 else index)


def _head(estimate: "Estimate") -> pd.DataFrame:
    return as_table(estimate, not estimate.fitted.slow_errors, SHOWN_ROWS, SHOWN_COORDINATES)


def _summary(estimate: "Estimate") -> str:
    facts, states = estimate.diagnostics, estimate.states
    text = f"{estimate.method} from {facts.episodes} episodes ({facts.steps} steps)."
    if facts.left_out:
        text += f" Steps left out: {facts.left_out}."
    if facts.untried:
        text += f" Never tried: {100 * facts.untried:.3g}% of the policy's probability."
    if facts.overlap is not None and facts.overlap < 1:
        text += f" Overlap with the policy: {facts.overlap:.0%}."
    if facts.uncorrected:
        text += f" Held back: {100 * facts.uncorrected:.2g}% of the correction."
    if facts.reason:
        text += f" {facts.reason}"
    if estimate.fitted.slow_errors:
        text += " For standard errors, call stderr."
    if np.size(states[:1]) > SHOWN_COORDINATES:
        text += f" States are shown by their first {SHOWN_COORDINATES} coordinates."
    if len(states) > SHOWN_ROWS:
        text += f" The first {SHOWN_ROWS} of {len(states)} states:"
    return text
