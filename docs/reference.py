"""Writes `api.md` from the public names' signatures and the first lines of their docstrings."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pgmzoo as pz

_OPENING = """# API reference

`help(name)` has each one's arguments and shapes. `python docs/reference.py` writes this page.
"""


def _line(name: str, thing: Any) -> str:
    summary = (inspect.getdoc(thing) or "").partition("\n\n")[0].replace("\n", " ").rstrip(":")
    return f"- `{name}{_arguments(thing)}`" + f": {summary}" * bool(summary)


def _arguments(thing: Any) -> str:
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Warning)):
        return ""
    given = inspect.signature(thing).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in given if p.name.strip("_") == p.name != "self"]
    return str(inspect.Signature(plain))


def _members(owner: type) -> Iterator[str]:
    """What it inherits from another class is spelled out only where it first appears."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith("pgmzoo")]
    for name in sorted({name for base in ours for name in vars(base)}):
        thing = getattr(owner, name)
        public = not name.startswith("_") and name not in ("restore", "extra_repr")
        if public and (inspect.isroutine(thing) or isinstance(thing, property)):
            yield name


def _public(module: ModuleType) -> dict[str, Any]:
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    names = getattr(module, "__all__", [name for name in own if not name.startswith("_")])
    return {name: getattr(module, name) for name in names}


def page() -> str:
    lines, told = [_OPENING], {}
    named = _public(pz)
    models = [n for n, v in named.items() if hasattr(v, "save") or hasattr(v, "solve")]
    for name in sorted(models, key=lambda name: name != "RBM"):
        lines += [f"## {name}\n", _line(f"pz.{name}", named[name])]
        shared: dict[str, list[str]] = {}
        for member in _members(named[name]):
            line = _line(f".{member}", getattr(named[name], member))
            if (first := told.setdefault(line, name)) == name:
                lines.append(line)
            else:
                shared.setdefault(first, []).append(f"`{member}`")
        lines += [f"- As in `{first}`: {', '.join(own)}" for first, own in shared.items()] + [""]
    for module in [pz, *filter(inspect.ismodule, named.values())]:
        title = module.__name__.replace("pgmzoo", "pz")
        listed = {n: v for n, v in _public(module).items() if callable(v) and n not in models}
        lines += [f"## {title}\n", *(_line(name, thing) for name, thing in listed.items()), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
