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
    "kandev.send": ["kandev.client"],
    "kandev.server.loops": ["kandev.server.running"],
    "kandev.urls": ["kandev.routes"],
    "kandev.workbench.forms.tasks": ["kandev_workflow.start_forms"],
    "kandev.workbench.starting": ["kandev_workflow.starting"],
    "kandev.workbench.views.tasks": ["kandev_workflow.views.starting"],
    "kandev_recordings.archives": ["kandev_recordings.intake.archives"],
    "kandev_recordings.attention": ["kandev_recordings.showing.attention"],
    "kandev_recordings.blobs": ["kandev_recordings.storage.blobs"],
    "kandev_recordings.capture": ["kandev_recordings.intake.capture"],
    "kandev_recordings.conversion": ["kandev_recordings.transcription.conversion"],
    "kandev_recordings.encryption": ["kandev_recordings.storage.encryption"],
    "kandev_recordings.erasure": ["kandev_recordings.storage.erasure"],
    "kandev_recordings.importing": ["kandev_recordings.intake.importing"],
    "kandev_recordings.jobs": ["kandev_recordings.transcription.jobs"],
    "kandev_recordings.layouts": ["kandev_recordings.intake.layouts"],
    "kandev_recordings.media": ["kandev_recordings.storage.media"],
    "kandev_recordings.meetings": ["kandev_recordings.intake.meetings"],
    "kandev_recordings.mixing": ["kandev_recordings.showing.mixing"],
    "kandev_recordings.model_store": ["kandev_recordings.transcription.model_store"],
    "kandev_recordings.playback": ["kandev_recordings.showing.playback"],
    "kandev_recordings.status": ["kandev_recordings.showing.status"],
    "kandev_recordings.subtitles": ["kandev_recordings.intake.subtitles"],
    "kandev_recordings.supervisor": ["kandev_recordings.transcription.supervisor"],
    "kandev_recordings.transcriber": ["kandev_recordings.transcription.transcriber"],
    "kandev_recordings.uploads": ["kandev_recordings.intake.uploads"],
    "kandev_recordings.views": ["kandev_recordings.showing.views"],
    "kandev_recordings.voice": ["kandev_recordings.transcription.voice"],
    "kandev_recordings.whisper": ["kandev_recordings.transcription.whisper"],
    "kandev_runner.processes": ["kandev_execution.processes"],
    "kandev_workflow.forms": ["kandev_workflow.start_forms"],
    "kandev_workflow.sessions": ["kandev_workflow.handing_over"],
    "kandev_workflow.views.board": ["kandev_workflow.views.starting"],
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
