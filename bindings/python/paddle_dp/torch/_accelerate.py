"""On a CPU, Hugging Face's Accelerate, and so its Trainer, refuses every back end but Gloo and MPI. This adds ours, and
changes nothing for a script that asks for another."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

_MODULE = "accelerate.state"


def _extend(module: ModuleType, name: str) -> None:
    original = getattr(module.PartialState, "_prepare_backend", None)
    if original is None:
        return

    def prepare_backend(self: Any, cpu: bool = False, *arguments: Any, **keywords: Any) -> tuple[str, Any]:
        if name not in (*arguments, *keywords.values()):
            return original(self, cpu, *arguments, **keywords)  # type: ignore[no-any-return]
        # Unless it is told to use the CPU, it lets the ranks of a host without cards train apart, and says nothing.
        backend, kind = original(self, cpu or self.default_device.type == "cpu", *arguments, **keywords)
        return name if backend == "gloo" else backend, kind

    module.PartialState._prepare_backend = prepare_backend


class _OnImport(importlib.abc.MetaPathFinder):
    """Importing Accelerate takes seconds, so it is left to the script."""

    def __init__(self, name: str) -> None:
        self._name = name

    def find_spec(self, fullname: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if fullname != _MODULE:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(fullname)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_extend(module: ModuleType) -> None:
                execute(module)
                _extend(module, self._name)

            spec.loader.exec_module = execute_and_extend
        return spec


def let_accelerate_take(name: str) -> None:
    if _MODULE in sys.modules:
        _extend(sys.modules[_MODULE], name)
    else:
        sys.meta_path.insert(0, _OnImport(name))
