"""Starts a module in a new interpreter, connected to this one by pipes.

`multiprocessing`'s connections would not do: on Windows, Ctrl-C breaks off a wait on one even if a
handler has dealt with it. Nor would standard input: there, while a thread is reading it, no native
module can be imported.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from dqn.system.signals import masking_stop_signals


def child_environment() -> dict[str, str]:
    """With this, another Python finds the same modules. People put `Path`s in `sys.path` too."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}


class Channel:
    """Carries Python objects both ways."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")

    def send(self, message: object) -> None:
        content = pickle.dumps(message)
        with suppress(OSError):  # the other side has ended, which `recv` will say
            self._outgoing.write(content)
            self._outgoing.flush()

    def recv(self) -> Any:
        """Raises `EOFError` once the other side has ended."""
        try:
            return pickle.load(self._incoming)
        except pickle.UnpicklingError as error:  # it ended in the middle of a message
            raise EOFError from error

    def close(self) -> None:
        with suppress(OSError):
            self._outgoing.close()
        self._incoming.close()


class Child(Channel):
    """The module is to call `connect_to_parent`. `options` go to `subprocess.Popen`.

    Terminals and batch systems signal every process of a job, so the child starts with the stop
    signals blocked. It inherits that, so there is no moment at which one could kill it.
    """

    def __init__(self, module: str, environment: Mapping[str, str], **options: Any) -> None:
        requests, replies, lifeline = os.pipe(), os.pipe(), os.pipe()  # each is (read, write)
        super().__init__(replies[0], requests[1])
        self._lifeline = os.fdopen(lifeline[1], "wb")
        its_ends = [requests[0], replies[1], lifeline[0]]
        try:
            handles, inheritance = _hand_down(its_ends)
            with masking_stop_signals(blocked=True):
                self.process = subprocess.Popen(
                    [sys.executable, "-m", module, *map(str, handles)],
                    stdin=subprocess.DEVNULL,
                    env=child_environment() | dict(environment),
                    **inheritance,
                    **options,
                )
        finally:
            for descriptor in its_ends:
                os.close(descriptor)

    def dismiss(self) -> None:
        """Asks it to end. So does the end of this process, even by a kill."""
        self._lifeline.close()

    def close(self) -> None:
        self.dismiss()
        super().close()


def connect_to_parent(on_dismissal: Callable[[], object]) -> Channel:
    """In a `Child`. `on_dismissal` is called in a thread of its own."""
    incoming, outgoing, lifeline = (_take_over(int(handle)) for handle in sys.argv[1:])

    def wait() -> None:
        os.read(lifeline, 1)
        on_dismissal()

    threading.Thread(target=wait, daemon=True).start()
    return Channel(incoming, outgoing)


if sys.platform == "win32":
    import msvcrt

    def _hand_down(descriptors: list[int]) -> tuple[list[int], dict[str, Any]]:
        handles = [msvcrt.get_osfhandle(descriptor) for descriptor in descriptors]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return handles, {
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,  # which ignores Ctrl-C
        }

    def _take_over(handle: int) -> int:
        return msvcrt.open_osfhandle(handle, 0)

else:

    def _hand_down(descriptors: list[int]) -> tuple[list[int], dict[str, Any]]:
        return descriptors, {"pass_fds": descriptors}

    def _take_over(handle: int) -> int:
        return handle
