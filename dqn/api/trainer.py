"""`dqn.Trainer`"""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dqn.api.run import Run
from dqn.callbacks import callback_set
from dqn.callbacks.callback import Callback
from dqn.callbacks.controls import Controls
from dqn.cli.common import raising_user_errors
from dqn.cli.compose import compose_request
from dqn.config.hydra_calls import as_arguments
from dqn.config.settings import TrainConfig
from dqn.config.validation import read_only
from dqn.system import devices
from dqn.system.torch_state import switches_restored
from dqn.training import start
from dqn.training.resume_rules import Request


class Trainer(Controls):
    """The run that `python -m dqn.train` would make. A bad setting raises `ValueError` at once."""

    def __init__(
        self,
        game: str,
        recipe: str = "nature",
        overrides: Mapping[str, Any] | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        objects = callback_set.name_objects(callbacks)
        nodes = {
            name: callback_set.describe(each)
            for name, each in objects.items()
            if each.affects_result
        }
        arguments = as_arguments({"game": game, "recipe": recipe, **(overrides or {})})
        with raising_user_errors(TrainConfig):
            request = compose_request(arguments + as_arguments({"callbacks": nodes}))
        if not request.names_folder:
            callback_set.check_can_be_named(nodes)
        self._request = replace(request, callbacks=objects)
        self.config = read_only(request.config)

    def fit(self) -> Run:
        """Starts the run, continues it, or finds it finished. Ctrl-C saves it, and then raises."""
        gc.collect()  # an earlier run has cycles, and its replay buffer may fill the memory
        with switches_restored():
            start.train(self._request, self)
        return Run(self._request.config.run_dir, self._request.config)


def train_as_command(request: Request) -> dict[str, Any]:
    """Returns the summary."""
    devices.keep_freed_memory()  # which cannot be undone, and so is left to a process of our own
    return start.train(request, owns_process=True)
