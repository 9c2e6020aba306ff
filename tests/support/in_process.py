"""A command through its real entry point and Hydra, without the cost of a process."""

import sys
from importlib import import_module
from unittest import mock

from hydra.core.hydra_config import HydraConfig


def run_here(module, *arguments):
    """Returns the message that it exits with, if any."""
    with (
        mock.patch.object(sys, "argv", [module, *arguments]),
        mock.patch.object(HydraConfig.instance(), "cfg", None),
        mock.patch.dict("os.environ"),
        mock.patch("dqn.cli.common.atexit"),  # or Triton reports the frozen objects as leaked
        mock.patch("dqn.cli.common.outlast_lost_output"),  # which would take over pytest's streams
    ):
        try:
            import_module(module).main()
        except SystemExit as end:
            return end.code or None
    return None
