"""`python -m affineur` is the `affineur` command."""

from affineur.cli import main

main()
