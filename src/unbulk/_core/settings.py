"""Settings that hold for the whole package."""

from __future__ import annotations

import logging

from unbulk._core.log import logger

# scanpy's names, in the order of its numbers.
_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "info": logging.INFO, "hint": 15, "debug": logging.DEBUG}


class Settings:
    """The type of ``ub.settings``."""

    __slots__ = ()

    @property
    def verbosity(self) -> str:
        """How much is logged: "error", "warning", "info" (the default), "hint" or "debug", or scanpy's 0 to 4.

        Below "info" there are no messages or progress bars. Warnings do not depend on it.
        """
        return next((name for name, level in _LEVELS.items() if level <= logger.getEffectiveLevel()), "debug")

    @verbosity.setter
    def verbosity(self, value: str | int) -> None:
        levels: dict[str | int, int] = {**_LEVELS, **dict(enumerate(_LEVELS.values()))}  # type: ignore[dict-item]
        level = levels.get(value.lower() if isinstance(value, str) else value)
        if level is None:
            raise ValueError(f"`verbosity` must be one of {', '.join(map(repr, _LEVELS))}, or 0 to 4, not {value!r}.")
        logger.setLevel(level)

    def __repr__(self) -> str:
        return f"Settings(verbosity={self.verbosity!r})"


settings = Settings()
