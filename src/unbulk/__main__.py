"""``python -m unbulk`` is the `unbulk` command. Without arguments it runs the offline demonstration."""

import sys

from unbulk._command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["--demo"]))
