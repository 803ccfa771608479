"""Remarks for the person at work. Like progress bars, they go to standard error."""

import sys


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """A name cannot carry an escape sequence to the terminal."""
    return "".join(each if each >= " " and each != "\x9b" else repr(each)[1:-1] for each in text)
