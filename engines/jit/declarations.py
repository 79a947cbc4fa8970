"""Numba's decorators and modules, which import Numba only when something has to be compiled."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from importlib import import_module
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)

    def __repr__(self) -> str:
        return self._name


# For the bodies of instructions, which run inside the compiler.
ir: Any = LazyModule("llvmlite.ir")
cgutils: Any = LazyModule("numba.core.cgutils")
types: Any = LazyModule("numba.core.types")


class Declaration:
    """What kernels can call. Numba takes it for the object that its own decorator would give."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        # Numba's inliner looks for these two names.
        self.py_func, self.targetoptions = function, options

    @cached_property
    def decorated(self) -> Any:
        import numba

        # Nothing passes a kernel as a C callback, and that wrapper takes time to compile.
        return numba.njit(**{"no_cfunc_wrapper": True, **self.targetoptions})(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        return self.decorated._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.decorated(*arguments)


class _Instruction(Declaration):
    @cached_property
    def decorated(self) -> Any:
        from numba.extending import intrinsic

        return intrinsic(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        declared, context = self.decorated, cpu_target.typing_context
        # Declaring it has added to a registry, which the context reads only on request.
        context.refresh()
        return context.resolve_value_type(declared)


def jitted(function: F, **options: Any) -> F:
    """A part of a kernel, with Numba's options. It is kept only within the kernels that call it."""
    return cast(F, Declaration(function, {"error_model": "numpy", **options}))


def inlined(function: F) -> F:
    """A helper that is compiled into the kernels that call it."""
    return jitted(function, inline="always")


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation in LLVM, callable from kernels only."""
    return _Instruction(typer, {})
