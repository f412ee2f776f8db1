"""`python -m xstyle`, for where the `xstyle` script is not on the path."""

from xstyle.cli import main

main()
