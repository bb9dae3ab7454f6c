"""The `edgecls` program."""

import atexit
import gc


def run() -> None:
    atexit.register(gc.freeze)  # searching every module for garbage is a tenth of a short run
    from edgecls.cli import main

    main(prog_name="edgecls")


if __name__ == "__main__":
    run()
