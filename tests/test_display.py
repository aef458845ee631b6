import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import psec_lib as pl
from psec_lib import display


def line(slope):
    ax = display.axes("x", "y", ylim=(0, 3))
    ax.plot([0, 1], [0, slope], **display.style("TD"))
    return ax


def test_importing_the_library_loads_nothing_heavy():
    code = "import sys, psec_lib; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "gymnasium", "mujoco", "matplotlib", "ipywidgets"} & set(loaded)


@pytest.mark.parametrize(("count", "expected"), [(3, [1, 2, 3]), (31, [2, 3])])
def test_a_live_slider_draws_a_few_frames_ahead_and_many_on_demand(monkeypatch, count, expected):
    monkeypatch.delenv("PSEC_STATIC_FIGURES", raising=False)
    drawn, slopes = [], range(1, count + 1)
    widget = display.slider(lambda x: drawn.append(x) or line(x), "slope", slopes, "c", "a", 2)
    control, view = widget.children
    before, control.index = view.value, 2
    assert view.value != before and drawn == expected


def test_a_static_slider_holds_every_frame_and_escapes_text(monkeypatch):
    monkeypatch.setenv("PSEC_STATIC_FIGURES", "1")
    html = display.slider(line, "<b>", [1, 2, 3], "<i>", '"x')._repr_html_()
    assert html.count("<img") == 3 and html.count('style="display:none"') == 2
    assert "<b>" not in html and "<i>" not in html and 'alt="&quot;x' in html


def test_curves_draw_the_summary():
    table = pd.DataFrame({"method": "TD", "episodes": [1, 1, 2, 2], "msve": [1, 3, 0, 0]})
    ax = display.curves(pl.summarise(table), floor=0.1)
    assert ax.lines[0].get_ydata().tolist() == [2, 0.1] and len(ax.collections) == 1


def test_diagrams_show_the_model_and_take_any_names():
    texts = {text.get_text() for text in display.mdp_diagram(pl.two_actions()).texts}
    assert {"s", "a₁, +30", "a₂, +60"} <= texts
    odd = pl.TabularMDP(
        [(0, 0, 0.5, 0, 1, False), (0, 0, 0.5, 1, 0, True)], state_names=["$^$", "T"]
    )
    assert "<img" in display.figure(display.mdp_diagram(odd), "c", "a")._repr_html_()
    grid = display.value_grid([1, np.nan, 25.5, 4], columns=2)
    assert [text.get_text() for text in grid.texts] == ["1", "–", "25.5", "4"]


@pytest.mark.parametrize(
    ("value", "text"), [(6656.2, "6,660"), (-0.012345, "−0.0123"), (0, "0"), (np.inf, "∞")]
)
def test_numbers_for_prose(value, text):
    assert display.number(value) == text


def test_only_significant_ratios_are_starred():
    columns = {"method": ["a", "b"], "episodes": 1, "ratio": 2, "low": 1, "high": 3}
    shown = display.table(
        pd.DataFrame(columns | {"welch_p": [0.01, 0.5]}), "method", "episodes", "ratio"
    )
    assert ["*" in line for line in repr(shown).splitlines()[1:]] == [True, False]


def test_a_table_shows_means_medians_or_ratios():
    trials = pl.recorded("cartpole-confirmation")
    summary, ratios = pl.summarise(trials), pl.paired(trials, "TD")
    assert display.number(ratios["ratio"][0]) in repr(display.table(ratios))
    assert display.number(summary["median_low"][0]) in repr(display.table(summary, value="median"))
    with pytest.raises(ValueError, match="no column 'mean'"):
        display.curves(ratios)
