"""What a command may print and write."""

import json
import math
import os
from argparse import Namespace
from pathlib import Path
from typing import Any


def leads() -> bool:
    """Under torchrun, only the first process prints and writes."""
    return os.environ.get("RANK", "0") == "0"


def report(options: Namespace, facts: Any, text: str) -> None:
    print(json.dumps(_finite(facts), default=str) if options.json else text)


def check_output(path: str, force: bool, *inputs: str | None, flag: str = "--out") -> None:
    """Refuse before the work, not after it, a file that cannot or should not be written."""
    target = Path(path).resolve()
    if target.is_dir():
        raise ValueError(f"{path} is a folder; {flag} needs a file name")
    if target in [Path(name).resolve() for name in inputs if name]:
        raise ValueError(f"{path} is also an input; choose another name for {flag}")
    if target.exists() and not force and leads():  # A later rank may find the first one's file.
        raise ValueError(f"{path} exists; add --force to replace it")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise ValueError(f"cannot write {path}: its folder does not exist or is not writable")


def _finite(facts: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(facts, dict):
        return {name: _finite(value) for name, value in facts.items()}
    if isinstance(facts, list | tuple):
        return [_finite(value) for value in facts]
    return None if isinstance(facts, float) and not math.isfinite(facts) else facts
