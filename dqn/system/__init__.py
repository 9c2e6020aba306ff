"""The machine and the process: devices, resource limits, signals, seeds and timing."""
