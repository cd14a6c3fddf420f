"""A method that is given as a class, such as one from a notebook. It travels by value."""

import hashlib
import pickle
import sys
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from benchmark.errors import InputError
from benchmark.training.files import is_users

_BOOKKEEPING = ("__dict__", "__weakref__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl")


@dataclass(frozen=True)
class MethodClass:
    cls: Any
    fingerprint: str
    """Of its code and of all the user's own that it refers to. It is the same after a notebook is restarted."""
    modules: tuple[str, ...] = field(default=(), compare=False)
    """The user's, from which any of that comes."""
    imports: str = ""

    @classmethod
    def of(cls, given: type) -> "MethodClass":
        walk = _Walk()
        text = repr(walk.described(given))
        return cls(given, hashlib.sha256(text.encode()).hexdigest(), tuple(walk.modules))

    def homes(self) -> list[Path]:
        return []

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that imported the user's modules would get what is on disk, which may be newer."""
        modules = [sys.modules[name] for name in self.modules if name in sys.modules]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return _received, (cloudpickle.dumps(self.cls), self.fingerprint)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"{self.cls.__name__} cannot be sent to workers ({error}); use one worker, or put it in a file."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _received(pickled: bytes, fingerprint: str) -> MethodClass:
    return MethodClass(pickle.loads(pickled), fingerprint)


class _Walk:
    """Describes a value without addresses, file names or line numbers, which differ each time it is defined."""

    def __init__(self) -> None:
        self.modules: dict[str, None] = {}
        self._seen: set[int] = set()

    def described(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` are those that the code at hand uses, which is all that it can take from a module."""
        if isinstance(value, type | types.FunctionType):
            if not self._is_users(value.__module__) or id(value) in self._seen:
                return value.__qualname__
            self._seen.add(id(value))
            return self._class(value) if isinstance(value, type) else self._function(value)
        if isinstance(value, types.ModuleType):
            used = vars(value) if self._is_users(value.__name__) else {}
            rest = {name: tuple(n for n in names if n != name) for name in names if name in used}
            return value.__name__, [self.described(used[name], others) for name, others in rest.items()]
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_names, self.described(value.co_consts)
        if isinstance(value, property):
            return self.described(value.fget)
        if inner := next(filter(None, (getattr(value, n, None) for n in ("__wrapped__", "__func__"))), None):
            return self.described(inner)
        if isinstance(value, Mapping):
            return [(str(key), self.described(each, names)) for key, each in value.items()]
        if isinstance(value, list | tuple):
            return [self.described(each, names) for each in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.described(each)) for each in value)
        try:
            return self.described(type(value)), joblib.hash(value)
        except Exception:  # whatever keeps it from being pickled
            return type(value).__qualname__

    def _class(self, cls: type) -> Any:
        parts = {name: value for name, value in sorted(vars(cls).items()) if name not in _BOOKKEEPING}
        return cls.__name__, self.described((cls.__bases__, parts))

    def _function(self, function: types.FunctionType) -> Any:
        names = tuple(dict.fromkeys(names_in(function.__code__)))
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        parts = (function.__code__, function.__defaults__, function.__kwdefaults__, cells, used)
        return self.described(parts, names)

    def _is_users(self, name: str) -> bool:
        if name == "__main__" or name not in sys.modules:
            return True
        if found := is_users(name, getattr(sys.modules[name], "__file__", None)):
            self.modules[name] = None
        return found


def names_in(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that it mentions."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from names_in(inner)
