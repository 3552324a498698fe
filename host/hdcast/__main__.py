"""`python -m hdcast`."""

from hdcast.cli import main

if __name__ == "__main__":
    main()
