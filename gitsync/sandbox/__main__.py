"""`python -m gitsync.sandbox`: install the sandbox's programs and print their folders."""

import os
import sys
from contextlib import suppress

from gitsync.model.problems import Failure
from gitsync.sandbox.programs import ensure_programs, ensure_render_tools

if __name__ == "__main__":
    try:
        folders = f"{ensure_programs()}\n{ensure_render_tools()}\n"
        with suppress(BrokenPipeError):  # the reader has left, as `head` does
            os.write(sys.stdout.fileno(), os.fsencode(folders))  # unbuffered, so no flush fails at exit
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
