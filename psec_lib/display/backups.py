"""Backup diagrams: which part of an episode an update's target is made from."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from .plots import BLUE, ORANGE, axes, literal

SEEN, GUESSED, UNUSED = BLUE, ORANGE, "#c8c8c8"
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def backup_diagram(looks: Mapping[str, int | None], length: int = 4) -> Axes:
    """One episode, drawn once for each target, with what that target does not use in grey.

    Args:
        looks: For each target's name, the number of rewards that it takes before it uses an
            estimate, or None if it takes them all.
        length: The number of steps in the episode.

    Returns:
        The axes, for `figure` or `slider`.

    Example:
        >>> ax = display.backup_diagram({"TD(0)": 1, "Monte Carlo": None})
    """
    height = 0.2 + 0.72 * len(looks)
    ax = axes(size=(4.8, height), xlim=(-0.3, length + 0.3), ylim=(0.55 - len(looks), 0.6))
    ax.set_axis_off()
    for row, (name, steps) in enumerate(looks.items()):
        used, y = length if steps is None else min(steps, length), -row
        ax.text(-0.2, y + 0.42, literal(name), weight="bold", size=10, va="center")
        for time in range(length):
            colour, ends = (SEEN if time < used else UNUSED), {"shrinkA": 12, "shrinkB": 12}
            arrow = {"arrowstyle": "-|>", "color": colour, "lw": 1.6} | ends
            ax.annotate("", (time + 1, y), (time, y), arrowprops=arrow)
            reward = f"R{time}".translate(SUBSCRIPTS)
            ax.text(time + 0.5, y - 0.1, reward, color=colour, ha="center", va="top", size=11)
        for time in range(length + 1):
            last, guessed = time == length, time == used < length
            edge = "#333333" if time <= used else UNUSED
            fill = GUESSED if guessed else "#e3f0f8" if time == 0 else "white"
            ax.plot(time, y, "s" if last else "o", ms=22 - 3 * last, mfc=fill, mec=edge)
            label = "T" if last else f"S{time}".translate(SUBSCRIPTS)
            ax.text(time, y, label, color=edge, ha="center", va="center", size=10)
    return ax
