"""`python -m formpen` is the `formpen` command."""

from formpen.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
