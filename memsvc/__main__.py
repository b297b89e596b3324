import gc


def main() -> None:
    # Imports make many objects that live for good. Collecting among them only slows the start.
    gc.disable()
    from memsvc.cli.app import run

    gc.freeze()
    gc.enable()
    run()


if __name__ == "__main__":
    main()
