"""The ``misstep`` program: the command line, in a process that ends with its command."""

import atexit
import gc
import sys

from misstep.cli import main


def run() -> None:
    # Imports make many objects and no garbage, and at exit there is no need to look for any.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Altair's schema has no IRI in it, but jsonschema would spend over a second on building this parser of them.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    main(prog_name="misstep")


if __name__ == "__main__":
    run()
