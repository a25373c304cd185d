"""The `systole` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Ctrl-C ends the command at once, as it does the native program. Build folders are safe against that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["systole", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
