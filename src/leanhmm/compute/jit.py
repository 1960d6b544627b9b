"""How leanhmm compiles: one set of options, one cache, and dispatch on type."""

import functools
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.extending import overload, register_jitable

_F = TypeVar("_F", bound=Callable[..., Any])

# Kernels never allocate, so reference counting (`_nrt`) would only cost an atomic operation per view.
# fastmath stays off: NaN is a missing value here and minus infinity the logarithm of zero.
_OPTIONS: dict[str, Any] = {"_nrt": False, "fastmath": False, "error_model": "numpy"}
_KERNEL_OPTIONS: dict[str, Any] = {**_OPTIONS, "nogil": True, "no_cfunc_wrapper": True}
_INLINE_OPTIONS: Any = {**_OPTIONS, "forceinline": True}


@functools.cache
def _source_stamp() -> str:
    """Digest every file that holds compiled code. numba alone misses edits to a callee in another file."""
    package = Path(__file__).parent.parent
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")))
    return hashlib.sha256(b"".join(source for source in sources if b"compute." in source)).hexdigest()


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("leanhmm").warning(
        "leanhmm: compiling kernels for this machine. This takes a few seconds, and they are kept for later runs."
    )


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_stamp()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = super().load_overload(sig, target_context)
        if compiled is None:
            _announce_compilation()
        return compiled


def kernel(function: _F) -> _F:
    """Compile a function that Python calls. It releases the GIL, checks no bounds and cannot allocate."""
    dispatcher: Any = numba.njit(**_KERNEL_OPTIONS)(function)
    with suppress(RuntimeError):  # No writable cache directory: compile in each process.
        dispatcher._cache = _Cache(function)
    return cast(_F, dispatcher)


def inline(function: _F) -> _F:
    """Mark a function that only kernels call."""
    return register_jitable(**_INLINE_OPTIONS)(function)


def subroutine(function: _F) -> _F:
    """As `inline`, for a long function with several callers: LLVM decides whether to copy it."""
    return register_jitable(**_OPTIONS)(function)


def implements(operation: Callable[..., Any], when: type | Callable[..., bool]) -> Callable[[_F], _F]:
    """Make a function the body of `operation` inside kernels.

    `when` is the NamedTuple class of the first argument, or a test on the numba types of all arguments.
    """

    def register(body: _F) -> _F:
        def choose(*types: Any) -> _F | None:
            if isinstance(when, type):
                return body if getattr(types[0], "instance_class", None) is when else None
            return body if when(*types) else None

        overload(operation, jit_options=_INLINE_OPTIONS, strict=False)(choose)
        return body

    return register
