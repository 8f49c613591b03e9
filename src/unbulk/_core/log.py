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
