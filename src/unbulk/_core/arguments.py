"""Check the plain arguments that many public functions share."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable


def as_names(names: str | Iterable[object] | None) -> list[str]:
    """Accept one name, several or none, and return the distinct ones as text, in order."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, () if names is None else names)))


def is_state_level(level: object) -> bool:
    """Tell whether `level` asks for the reference's states, and not for its types."""
    if level not in ("type", "state"):
        raise ValueError(f"`level` must be 'type' or 'state', not {level!r}. An interval's coverage is `confidence`.")
    return level == "state"


def require_probability(value: float, argument: str = "confidence") -> None:
    """Refuse a confidence or an error rate that is not strictly between 0 and 1."""
    if not 0 < value < 1:
        raise ValueError(f"`{argument}` must lie between 0 and 1, not {value!r}.")


def require_share(value: float, argument: str) -> None:
    """Refuse a threshold outside 0 to 1, such as one in percent."""
    if not 0 <= value <= 1:
        raise ValueError(f"`{argument}` must be from 0 to 1, not {value}.")


def require_n_top(n_top: int | None, what: str = "genes") -> None:
    """Refuse a number of leading rows that would leave none, or count from the end."""
    if n_top is not None and n_top < 1:
        raise ValueError(f"`n_top` must be at least 1, or None for all {what}, not {n_top}.")
