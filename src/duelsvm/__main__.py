"""Run the command line as ``python -m duelsvm``."""

from duelsvm.cli.main import main

if __name__ == "__main__":
    main()
