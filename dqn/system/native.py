"""What compiled code calls in the operating system."""

import sys

# Gives the rest of this thread's turn to another. It takes nothing, and returns an int32.
YIELD_FUNCTION = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
