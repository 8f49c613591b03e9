"""Tell the user what was done (the log), and what they must not miss (a warning)."""

import logging
import sys
import warnings
from pathlib import Path

logger = logging.getLogger("unbulk")
# Users should see what was matched and written without setting up logging, as in scanpy.
logger.addHandler(logging.StreamHandler(sys.stderr))
logger.setLevel(logging.INFO)
logger.propagate = False


def warn(message: str) -> None:
    """Raise a UserWarning at the user's own line, whatever the verbosity."""
    warnings.warn(message, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def shows_progress() -> bool:
    """Tell whether a progress bar is wanted: the log is on, and goes to a terminal or a notebook and not to a file."""
    in_notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    return logger.isEnabledFor(logging.INFO) and (in_notebook or (sys.stderr is not None and sys.stderr.isatty()))
