#!/usr/bin/env python
"""The `memobase` command, for a checkout."""

from memobase.cli.main import main

if __name__ == "__main__":
    main()
