"""Find which of a table's columns holds the state, the action, and so on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

Roles = dict[str, list[int]]  # the positions of each role's columns
Columns = Mapping[str, str | Sequence[str] | None]
Labels = str | Sequence[str]
REQUIRED = ("state", "action", "reward", "next_state", "terminated")
OPTIONAL = ("truncated", "propensity", "episode", "step")
ONE_STEP = ("action", "reward")  # all that a one-step log needs
VECTORS = ("state", "action", "next_state")
# Other spellings, besides the plural. Passing over one of these would join separate episodes.
ALIASES = {"terminated": "terminations", "truncated": "truncations", "episode": "episode_id"}
ALIASES["propensity"] = "propensities"


def needed(one_step: bool) -> tuple[str, ...]:
    return ONE_STEP if one_step else REQUIRED


def plain(name: Any) -> str:
    """A header without its case, spaces or punctuation: "Next State" is "nextstate"."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def locate(header: Iterable[Any], columns: Columns | None, one_step: bool = False) -> Roles:
    """The positions of the columns that play each role. A role that is absent has none."""
    if unknown := set(columns or ()) - {*REQUIRED, *OPTIONAL}:
        raise ValueError(
            f"columns maps our names to yours, and {sorted(unknown)} is not among ours: "
            f"{', '.join(REQUIRED + OPTIONAL)}."
        )
    header = [str(name) for name in header]
    names = [plain(name) for name in header]
    roles: Roles = {}
    for role in REQUIRED + OPTIONAL:
        given = (columns or {}).get(role, role)
        if given is None or (one_step and role not in ("state", *ONE_STEP, "propensity")):
            roles[role] = []
            continue
        wanted = [given] if isinstance(given, str) or np.ndim(given) == 0 else list(given)
        found = [_position(header, names, str(name)) for name in wanted]
        if found == [None] and given == role:
            others = [name for name in (f"{role}s", ALIASES.get(role)) if name]
            found = [_position(header, names, name) for name in others if plain(name) in names][:1]
            found = found or [None]
        if found == [None] and role in VECTORS:
            pattern = re.compile(re.escape(plain(given)) + r"(\d+)")
            numbered = [(int(m[1]), name) for name in names if (m := pattern.fullmatch(name))]
            found = [_position(header, names, name) for _, name in sorted(numbered)]
        roles[role] = [] if None in found else [int(p) for p in found if p is not None]
    return roles


def _position(header: list[str], names: list[str], wanted: str) -> int | None:
    matches = [i for i, name in enumerate(names) if name == plain(wanted)]
    if len(matches) > 1:
        exact = [i for i in matches if header[i] == wanted and wanted != plain(wanted)]
        if len(exact) != 1:
            clash = [header[i] for i in matches]
            raise ValueError(f"The columns {clash} could each be {wanted!r}. Rename all but one.")
        matches = exact
    return matches[0] if matches else None


def check_roles(
    roles: Roles, header: Iterable[Any], columns: Columns | None, one_step: bool
) -> None:
    named = [role for role, name in (columns or {}).items() if name is not None]
    if absent := [role for role in (*needed(one_step), *named) if not roles[role]]:
        whole = not one_step and {"next_state", "terminated"} <= set(absent)
        advice = " If every row is a whole episode, pass one_step=True." * whole
        raise ValueError(
            f"There is no column for {', '.join(dict.fromkeys(absent))} among {list(header)}. "
            f"If it has another name, pass columns={{{absent[0]!r}: ...}}.{advice}"
        )


def label_roles(labels: Labels) -> set[str]:
    roles = {labels} if isinstance(labels, str) else set(labels)
    if not roles <= {"state", "action"}:
        raise ValueError(f"labels may list 'state' and 'action', not {labels!r}.")
    return roles | {"next_state"} if "state" in roles else roles
