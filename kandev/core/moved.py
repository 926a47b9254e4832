"""Released modules that have moved, and the import hook that keeps their old names working.

Each top-level package imports this module, so the hook is there before any old name is looked for.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# The old name, and the modules that now hold what it held. It may still exist, having lost only some of its names.
MOVED: dict[str, list[str]] = {
    "kandev.workbench.starting": ["kandev_workflow.starting"],
    "kandev_runner.processes": ["kandev_execution.processes"],
}


def _look_in_new_homes(module: ModuleType) -> None:
    def find(name: str) -> Any:
        homes = (vars(import_module(home)) for home in MOVED[module.__name__])
        # `from old import *` asks for it.
        if name == "__all__":
            return [one for names in (vars(module), *homes) for one in names if not one.startswith("_")]
        if not name.startswith("__"):
            for names in homes:
                if name in names:
                    return names[name]
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find


class _Remaining(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _look_in_new_homes(module)


class _Gone(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        first, *others = MOVED[self.name]
        if others:
            _look_in_new_homes(module)
        else:
            # The very same module, so that what a caller sets on it takes effect.
            sys.modules[self.name] = import_module(first)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:
            return ModuleSpec(name, _Gone(name, __file__))
        spec.loader = _Remaining(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())
