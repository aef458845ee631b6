"""Figures and sliders that look the same in Jupyter and on the static page."""

import base64
import io
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import offset_copy
from PIL import Image

from ..checks import require
from .tables import Html

Panels = Axes | Sequence[Axes]
# The book's build sets this. A static page has no kernel, so it needs every frame in advance.
STATIC = "PSEC_STATIC_FIGURES"
DPI, SCREEN_DPI = 150, 108
DRAWN_AHEAD = 30
SHOW_FRAME = (
    "const frames = this.closest('figure').querySelectorAll('[data-label]');"
    "frames.forEach((frame, i) => frame.style.display = i == this.value ? '' : 'none');"
    "this.nextElementSibling.value = frames[this.value].dataset.label;"
    "this.setAttribute('aria-valuetext', this.nextElementSibling.value)"
)


def figure(panels: Panels, caption: str, alt: str) -> Html:
    """Show one or more axes with a caption. Panels sit side by side if they fit, else stack.

    Args:
        panels: Axes made by `axes` or by the plotting functions.
        caption: What the reader should see. Plain text.
        alt: A description for readers who cannot see the image.

    Returns:
        An object that a notebook shows as the figure.

    Example:
        >>> display.figure(display.value_grid(np.arange(16)), "The states.", "A 4 by 4 grid.")
        The states.
    """
    return Html(_framed(f"<div>{_images(panels, alt)}</div>", caption), caption)


def slider(
    draw: Callable[[Any], Panels],
    name: str,
    options: Iterable[Any],
    caption: str,
    alt: str,
    start: Any = None,
) -> Any:
    """A figure that shows `draw(option)` as its slider moves.

    Under a kernel this is a live widget. With up to 30 options they are all drawn at the start,
    and with more, each when it is first shown. In the book's build it is plain HTML that holds
    every frame, and works with no server.

    Args:
        draw: A function from an option to the axes to show.
        name: The slider's label.
        options: The values that it can take.
        caption: As for `figure`.
        alt: As for `figure`; the option is added to it.
        start: The first option shown; by default the first.

    Returns:
        An object that a notebook shows as the slider and its figure.

    Example:
        >>> def draw(power):
        ...     return display.value_grid(np.arange(16) ** power)
        >>> shown = display.slider(draw, "power", [1, 2], "Powers.", "A 4 by 4 grid.")
    """
    values = list(options)
    if not values or (start is not None and start not in values):
        raise ValueError(f"A slider needs options that include its start, {start!r}: {values}.")
    labels = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
    first = 0 if start is None else values.index(start)

    @cache
    def frame(index: int) -> str:
        return _images(draw(values[index]), f"{alt} ({name} = {labels[index]})")

    if os.environ.get(STATIC):
        frames = "".join(
            f'<div data-label="{escape(label)}" style="{"" if i == first else "display:none"}">'
            f"{frame(i)}</div>"
            for i, label in enumerate(labels)
        )
        control = (
            f'<label class="psec-slider">{escape(name)} <input type="range" autocomplete="off" '
            f'min="0" max="{len(values) - 1}" value="{first}" oninput="{SHOW_FRAME}" '
            f'aria-label="{escape(name)}" aria-valuetext="{escape(labels[first])}">'
            f"<output>{escape(labels[first])}</output></label>"
        )
        return Html(_framed(control + frames, caption), caption)

    widgets = require("ipywidgets", "plots")
    # Drawn now, a frame answers at once, and later cells cannot change the variables behind it.
    if len(values) <= DRAWN_AHEAD:
        for index in range(len(values)):
            frame(index)
    control = widgets.SelectionSlider(
        options=labels, index=first, description=name, continuous_update=False,
        style={"description_width": "initial"}, layout={"width": "min(95%, 32em)"},
    )  # fmt: skip
    view = widgets.HTML()
    widgets.dlink((control, "index"), (view, "value"), lambda i: _framed(frame(i), caption))
    return widgets.VBox([control, view])


def _framed(content: str, caption: str) -> str:
    return (
        '<figure class="psec-figure tex2jax_ignore mathjax_ignore" style="text-align:center;'
        f'margin:0.5em 0">{content}<figcaption style="text-align:left;line-height:1.45">'
        f"{escape(caption)}</figcaption></figure>"
    )


def _images(panels: Panels, alt: str) -> str:
    listed = [panels] if isinstance(panels, Axes) else list(panels)
    parts = [f" Panel {i + 1} of {len(listed)}." * (len(listed) > 1) for i in range(len(listed))]
    return "".join(_image(ax, alt + part) for ax, part in zip(listed, parts, strict=True))


def _image(ax: Axes, alt: str) -> str:
    canvas_figure: Any = ax.figure
    if ax.get_legend() is None and (labels := ax.get_legend_handles_labels()[1]):
        # Above the axes, a legend never hides data and stays put as a slider moves.
        across = int(canvas_figure.get_figwidth() * 11 / (max(map(len, labels)) + 5))
        above = offset_copy(ax.transAxes, canvas_figure, y=0.32 if ax.get_title() else 0)
        ax.legend(
            loc="lower left", bbox_to_anchor=(0, 1), bbox_transform=above, frameon=False,
            ncols=max(1, across), borderaxespad=0.1, borderpad=0, columnspacing=1.0,
            handletextpad=0.5,
        )  # fmt: skip
    canvas_figure.set(dpi=DPI, layout_engine="constrained")
    canvas = FigureCanvasAgg(canvas_figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    file = io.BytesIO()
    picture.save(file, "WEBP", lossless=True, quality=20, method=1)
    source = "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
    width = round(canvas_figure.get_figwidth() * SCREEN_DPI)
    return f'<img src="{source}" alt="{escape(alt)}" width="{width}" style="max-width:100%">'
