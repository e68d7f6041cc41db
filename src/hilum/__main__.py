"""The entry point of the `hilum` command."""

import atexit
import gc

from hilum.worker.startup import pause_garbage_collection


def main() -> None:
    with pause_garbage_collection():
        from hilum import cli

    gc.set_threshold(100_000)  # or loading torch sets off a thousand collections
    atexit.register(gc.freeze)  # and another on the way out
    cli.main()


if __name__ == "__main__":
    main()
