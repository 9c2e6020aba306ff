"""The `dqn` command: `dqn train game=Pong` is `python -m dqn.train game=Pong`."""

import os
import sys
from importlib import import_module
from pathlib import Path

import dqn

_COMMANDS = {
    "train": "train an agent, resume a run, or run a sweep",
    "evaluate": "score, record or watch trained policies",
    "report": "compare runs in figures and tables",
    "check": "find out whether this machine gives correct results, and how fast",
    "preview": "show what the agent sees under each preprocessing preset",
    "convert": "import weights from other libraries, or export to ONNX",
}


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if command in _COMMANDS:
        _add_working_folder()
        import_module(f"dqn.{command}").main()
    elif command == "--version":
        print(dqn.__version__)
    else:
        lines = "".join(f"\n  {name:10}{purpose}" for name, purpose in _COMMANDS.items())
        usage = f"Usage: dqn COMMAND [KEY=VALUE ...]\n{lines}\n\nEach command has --help."
        if command not in ("-h", "--help"):
            sys.exit(f"Error: there is no command {command}.\n{usage}")
        print(usage)


def _add_working_folder() -> None:
    """As `python -m` does, so that the user's modules are found; but not their own `dqn.py`."""
    here, ours = Path.cwd(), Path(dqn.__file__).parent
    sys.path.insert(0, str(here))
    if ours.parent != here and ((here / "dqn.py").exists() or (here / "dqn").is_dir()):
        sys.path.insert(0, str(ours.parent))
        # For the processes that it starts.
        os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
