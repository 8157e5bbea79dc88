"""`python -m andor` is `andorc`."""

from andor.cli import main

if __name__ == "__main__":
    main(prog_name="andorc")
