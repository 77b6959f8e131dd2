"""Python imports this at the start of each process that a test starts, since conftest.py puts it on their path.

Those processes are short, and the garbage collector would spend a fifth of their time walking the libraries' modules.
"""

import atexit
import gc

gc.set_threshold(20_000)  # allocations between two collections, in place of 700
atexit.register(gc.freeze)  # or else the interpreter walks every object several times as it exits
