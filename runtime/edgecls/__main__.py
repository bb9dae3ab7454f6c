"""The `edgecls` program."""

import atexit
import gc


def run() -> None:
    # Searching the modules for garbage, as they load and again at exit, is a tenth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from edgecls.cli import main

    main(prog_name="edgecls")


if __name__ == "__main__":
    run()
