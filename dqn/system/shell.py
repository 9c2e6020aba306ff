"""Commands that are printed for the user to paste."""

import re
import shlex
import sys
from pathlib import Path


def path_argument(key: str, path: Path) -> str:
    """`key=path`, quoted for Hydra and then for the shell, if it has to be."""
    text = path.as_posix()
    if re.fullmatch(r"[\w@%+:./-]+", text, re.ASCII):
        return f"{key}={text}"
    text = text.replace("${", r"\${")
    if sys.platform == "win32":  # PowerShell and cmd agree only on double quotes, and no nesting
        return "\"{}='{}'\"".format(key, text.replace("'", r"\'"))
    return shlex.quote('{}="{}"'.format(key, text.replace('"', r"\"")))
