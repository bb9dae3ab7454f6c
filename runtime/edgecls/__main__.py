"""The `edgecls` program."""

import atexit
import gc

_OBJECTS_AT_START = 60_000


def run() -> None:
    atexit.register(gc.freeze)  # searching every module for garbage is a tenth of a short run
    _put_off_first_collection()
    from edgecls.cli import main

    main(prog_name="edgecls")


def _put_off_first_collection() -> None:
    """Imports make no garbage, yet set off sixty collections: a twentieth of a short run."""
    usual = gc.get_threshold()

    def resume(*_: object) -> None:
        gc.set_threshold(*usual)
        gc.callbacks.remove(resume)

    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(resume)


if __name__ == "__main__":
    run()
