import gc
import os
import sys


def main() -> None:
    # numpy's idle threads spin, on the cores that the encoder and other requests need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that live for good. Collecting among them only slows the start.
    gc.disable()
    from memsvc.cli.app import build_app, run

    app = build_app(sys.argv[1:])
    gc.freeze()
    gc.enable()
    run(app, sys.argv[1:])


if __name__ == "__main__":
    main()
