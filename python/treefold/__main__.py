"""Starts the `treefold` command that a wheel carries."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    command = Path(__file__).parent / "bin" / "treefold"
    if not command.exists():
        sys.exit(f"{command} is missing: only a package that pip installed carries the command")
    # Python ignores SIGPIPE, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command, ["treefold", *sys.argv[1:]])


if __name__ == "__main__":
    main()
