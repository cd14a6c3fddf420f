"""Loads a user's method or tuner, from `FILE.py:Class` or from a class, and makes it fit to send to workers.

The code travels inside its own pickle, so workers need no copy, and an edit during a run cannot mix two versions.
"""

import ast
import functools
import hashlib
import importlib.abc
import linecache
import pickle
import site
import sys
import sysconfig
import time
import tokenize
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from benchmark.errors import InputError, blaming_method

_OURS = ("benchmark", "methods", "search_spaces", "analysis")
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_BOOKKEEPING = ("__dict__", "__weakref__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl")
_BEGAN = time.time()
_ADDED_FOLDERS: set[str] = set()


@dataclass(frozen=True)
class Helper:
    """A helper is a module of the user's own that the file imports."""

    name: str
    path: str
    source: str = field(repr=False)


@dataclass(frozen=True)
class UserFile:
    """A class in a file travels as the text of that file and of its helpers."""

    name: str
    path: str
    source: str = field(repr=False)
    helpers: tuple[Helper, ...] = ()

    @property
    def fingerprint(self) -> str:
        return _hash(self.source)

    @property
    def imports(self) -> str:
        return _hash(repr([(helper.name, helper.source) for helper in self.helpers]))

    def run(self) -> types.ModuleType:
        """Give the file's module, which each process runs only once."""
        _FINDER.serve(self.helpers)
        return _execute(self)

    @property
    def cls(self) -> Any:
        """The class is None if the file does not define it."""
        return getattr(self.run(), self.name, None)

    def with_helpers(self) -> "UserFile":
        """Read the helpers as they are on disk now."""
        search = [entry for entry in sys.path if entry not in _ADDED_FOLDERS] + [str(Path(self.path).parent)]
        found: dict[str, Helper] = {}
        pending = [("", self.source)]
        while pending:
            for name in _imported(*pending.pop()):
                for spec in _users_specs(name, search):
                    if spec.name not in found and spec.origin and spec.origin.endswith(".py"):
                        found[spec.name] = Helper(spec.name, spec.origin, read_source(Path(spec.origin)))
                        pending.append((spec.parent or "", found[spec.name].source))
        return replace(self, helpers=tuple(found[name] for name in sorted(found)))


@dataclass(frozen=True)
class UserClass:
    """A class that is given itself, as in a notebook, travels by value."""

    cls: Any
    fingerprint: str
    """It covers all the user's code that the class refers to, and is the same after a notebook is restarted."""
    modules: tuple[str, ...] = field(default=(), compare=False)
    """That code comes from these modules."""
    imports: str = ""

    @classmethod
    def of(cls, given: type) -> "UserClass":
        describer = _Describer()
        fingerprint = _hash(repr(describer.described(given)))
        return cls(given, fingerprint, tuple(describer.modules))

    @property
    def name(self) -> str:
        return self.cls.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that imported the user's modules would get what is on disk, which may be newer."""
        modules = [sys.modules[name] for name in self.modules if name in sys.modules]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return _received, (cloudpickle.dumps(self.cls), self.fingerprint)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"{self.name} cannot be sent to workers ({error}); use one worker, or put it in a file."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


UserCode = UserFile | UserClass


def read_code(given: object) -> UserCode | None:
    """Read a class or `FILE.py:Class`, and run none of it. Anything else gives None."""
    if isinstance(given, type):
        return UserClass.of(given)
    file, _, name = str(given).rpartition(":")
    if not (isinstance(given, str) and file.endswith(".py")):
        return None
    path = Path(file).expanduser().resolve()
    return UserFile(name, str(path), read_source(path)).with_helpers()


def load_code(given: object) -> UserCode | None:
    """Read the code and run it. A file may add to `sys.path`, so its helpers are then sought again."""
    code = read_code(given)
    if not isinstance(code, UserFile):
        return code
    code.run()
    return code.with_helpers()


def read_source(path: Path) -> str:
    try:
        with tokenize.open(path) as stream:
            return stream.read()
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"Cannot read the method file {path}: {cause}.") from error


def _received(pickled: bytes, fingerprint: str) -> UserClass:
    return UserClass(pickle.loads(pickled), fingerprint)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _is_users(module: str, path: str | None) -> bool:
    """A module is the user's if it is neither ours nor installed."""
    installed = path is None or path.startswith(_INSTALLED) or "site-packages" in Path(path).parts
    return not installed and module.partition(".")[0] not in _OURS


def _imported(package: str, source: str) -> Iterator[str]:
    """Yield the dotted names in all import statements, those inside functions too."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # running it will say so
        return
    depth = len(package.split(".")) if package else 0
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= depth:
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _users_specs(name: str, search: Sequence[str]) -> Iterator[ModuleSpec]:
    """Find a module and the packages above it, for as far as they are the user's. Nothing is imported."""
    top, *rest = name.split(".")
    if top in sys.stdlib_module_names or top == "__main__":
        return
    spec = PathFinder.find_spec(top, search)
    for finder in sys.meta_path:
        if not spec and finder not in (_FINDER, PathFinder):  # an editable install has its own
            spec = finder.find_spec(top, None)
    while spec:
        folders = list(spec.submodule_search_locations or [])
        if not _is_users(top, spec.origin or next(iter(folders), None)):
            return
        yield spec
        parent = spec.name
        spec = PathFinder.find_spec(rest[0], folders) if rest else None
        if spec:
            spec.name = f"{parent}.{rest.pop(0)}"


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports helpers from the text that was recorded."""

    def __init__(self) -> None:
        self._served: dict[str, Helper] = {}

    def serve(self, helpers: Sequence[Helper]) -> None:
        """If any is new or has changed, all are imported afresh, since they may hold parts of each other."""
        changed = [helper for helper in helpers if self._served.get(helper.name) != helper]
        if any(helper.name in self._served or not _is_current(helper) for helper in changed):
            for top in {helper.name.partition(".")[0] for helper in helpers}:
                for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                    del sys.modules[name]
        self._served |= {helper.name: helper for helper in changed}
        if changed and self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._served or target:  # `importlib.reload` gives a target, and wants the file
            return None
        file = Path(self._served[name].path)
        folders = [str(file.parent)] if file.name == "__init__.py" else None
        return spec_from_file_location(name, file, loader=self, submodule_search_locations=folders)

    def exec_module(self, module: types.ModuleType) -> None:
        helper = self._served[module.__name__]
        _run(module, helper.path, helper.source)


_FINDER = _Finder()


def _is_current(helper: Helper) -> bool:
    """Say whether a copy that the user's program has imported can stay, with what that program has set in it."""
    if helper.name not in sys.modules:
        return True
    file = getattr(sys.modules[helper.name], "__file__", None)
    return file == helper.path and Path(file).exists() and Path(file).stat().st_mtime < _BEGAN


@functools.cache
def _execute(file: UserFile) -> types.ModuleType:
    """The file may import the files beside it, which cannot shadow ours."""
    name = f"user_method_{_hash(file.path + file.source + file.imports)[:12]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = file.path
    if (folder := str(Path(file.path).parent)) not in sys.path:
        sys.path.append(folder)
        _ADDED_FOLDERS.add(folder)
    with blaming_method(file.name):
        _run(module, file.path, file.source)
    return module


def _run(module: types.ModuleType, path: str, source: str) -> None:
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)  # for tracebacks
    exec(compile(source, path, "exec"), vars(module))


class _Describer:
    """Describes a value without addresses, file names or line numbers, which differ each time it is defined.

    A notebook's class has no source, so its bytecode stands for it. Stored runs hold hashes of these descriptions.
    """

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._seen: set[int] = set()

    def described(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` are those that the code at hand uses, which is all that it can take from a module."""
        if isinstance(value, type | types.FunctionType):
            if not self._enters(value.__module__) or id(value) in self._seen:
                return value.__qualname__
            self._seen.add(id(value))
            return self._class(value) if isinstance(value, type) else self._function(value)
        if isinstance(value, types.ModuleType):
            used = vars(value) if self._enters(value.__name__) else {}
            rest = {name: tuple(n for n in names if n != name) for name in names if name in used}
            return value.__name__, [self.described(used[name], others) for name, others in rest.items()]
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_names, self.described(value.co_consts)
        if isinstance(value, property):
            return self.described(value.fget)
        if inner := getattr(value, "__wrapped__", None) or getattr(value, "__func__", None):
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

    def _enters(self, name: str) -> bool:
        """Say whether a module is the user's, and note it if it can be imported."""
        if name == "__main__" or name not in sys.modules:
            return True
        if _is_users(name, getattr(sys.modules[name], "__file__", None)):
            self.modules.add(name)
        return name in self.modules


def names_in(code: types.CodeType) -> Iterator[str]:
    """Yield the globals and attributes that the code mentions."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from names_in(inner)
