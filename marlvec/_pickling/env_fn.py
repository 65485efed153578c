"""`EnvFn`, which carries a game or its factory to wherever a copy is built."""

from __future__ import annotations

import weakref
from typing import Any, ClassVar

import cloudpickle

from .._errors import ArgumentError, ArgumentTypeError, MissingPackageError, UnpicklableEnvError
from .arrays import is_small
from .culprit import find_culprit, is_picklable
from .load import loads
from .sharing import SharedParts, split

# Of stored vector envs, pools and `EnvFn`s. Raise it when a release stores what older ones cannot
# read. Format 3 added an `EnvFn`'s shared part and large arrays, and format 4 `PinnedFactory`.
FORMAT = 4


def is_factory(source: Any) -> bool:
    return isinstance(source, type) or (callable(source) and not hasattr(source, "reset"))


def check_source(source: Any) -> None:
    if not (is_factory(source) or (hasattr(source, "reset") and hasattr(source, "step"))):
        raise ArgumentTypeError(
            "expected a PettingZoo, Gymnasium or vector environment, or a function that returns "
            f"one, but found a {type(source).__name__}: {source!r:.100}"
        )


def check_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise ArgumentError(
            f"this {what} was stored in format {version}, and this marlvec reads formats up to "
            f"{FORMAT}. Upgrade marlvec."
        )


class EnvFn:
    """A function that returns a fresh environment at each call, and that plain `pickle` can store.

    The environment, or its factory, is pickled once, with cloudpickle, and each call loads that
    pickle. So later changes to it are not seen, and it may be a lambda. The globals that a script's
    game classes use are the exception: each is one object in a process, which a factory sees too.
    If only the script's top level rebinds such a name, as it does the variable of a loop, the
    factory builds with the object that it was pickled with. It warns if the game's methods then
    see another.

    A contiguous NumPy array of 1 MiB or more is held once in each process, in a temporary file. An
    environment that writes to it still changes only its own.

    A stored `EnvFn` opens in every later release. If it holds code from a script, such as a lambda,
    it needs the same version of Python.

    Args:
        env_or_factory: An environment, or a function without arguments that returns one.

    Raises:
        UnpicklableEnvError: It cannot be pickled. The message names the part that is at fault.
        ArgumentTypeError: It is neither an environment nor a function.

    Example:
        >>> import pickle
        >>> import gymnasium
        >>> env_fn = marlvec.EnvFn(lambda: gymnasium.make("CartPole-v1"))
        >>> loaded = pickle.loads(pickle.dumps(env_fn))
        >>> loaded() is loaded()
        False
    """

    def __init__(self, env_or_factory: Any) -> None:
        self._take(env_or_factory, {})

    @classmethod
    def _among(cls, source: Any, made: SharedParts) -> EnvFn:
        """Makes one of many `EnvFn`s. Through `made`, their common classes are pickled once."""
        env_fn = cls.__new__(cls)
        env_fn._take(source, made)
        return env_fn

    def _take(self, source: Any, made: SharedParts) -> None:
        if isinstance(source, EnvFn):
            self.__setstate__(source.__getstate__())
            return
        check_source(source)
        try:
            self._pickled, self._shared, self._arrays = split(source, is_factory(source), made)
        except MissingPackageError:
            raise
        except Exception as error:
            raise UnpicklableEnvError(_explain(source, error)) from error

    def __call__(self) -> Any:
        """Makes an environment.

        Returns:
            A new copy of the environment, or what a new copy of the factory returns.

        Raises:
            UnpicklableEnvError: It was pickled, but the pickle does not load.
        """
        try:
            shared = self._shared.objects if self._shared else ()
            buffers = self._arrays.copies() if self._arrays else ()
            source = loads(self._pickled, shared, buffers)
        except (TypeError, RecursionError, AttributeError) as error:
            raise UnpicklableEnvError(
                "cannot copy the environment: it was pickled, but loading it raised "
                f"{type(error).__name__}: {error}.\n{_USE_A_FACTORY.format('MyEnv')}"
            ) from error
        return source() if is_factory(source) else source

    def __getstate__(self) -> dict[str, Any]:
        parts = {"pickled": self._pickled, "shared": self._shared, "arrays": self._arrays}
        return {"format": FORMAT, **parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "EnvFn")
        self._pickled = state["pickled"]
        self._shared, self._arrays = state.get("shared"), state.get("arrays")

    def __repr__(self) -> str:
        return f"EnvFn(<{len(self._pickled)} bytes>)"


class Uncopied:
    """Stands in for an `EnvFn` where the source itself is used: in this process, or in a fork.

    It pickles as its id, by which a forked worker finds it in the memory that it has inherited.
    """

    _by_id: ClassVar[weakref.WeakValueDictionary[int, Uncopied]] = weakref.WeakValueDictionary()

    def __init__(self, source: Any) -> None:
        self.source = source
        self._by_id[id(self)] = self

    def __call__(self) -> Any:
        return self.source() if is_factory(self.source) else self.source

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited, (id(self),)


def _inherited(address: int) -> Uncopied:
    return Uncopied._by_id[address]


def plain_cloudpickle_refuses(source: Any) -> bool:
    """Plain cloudpickle refuses more than `EnvFn`, which replaces a script's lock, for example."""
    try:
        cloudpickle.dumps(source, buffer_callback=is_small)
    except Exception:
        return True
    return False


_USE_A_FACTORY = (
    "Pass a factory, so that each copy is built where it runs:\n"
    "    marlvec.concat_vec_envs(lambda: {}(...), 8, num_cpus=4)"
)


def _explain(source: Any, error: Exception) -> str:
    if not is_factory(source) and not is_picklable(type(source)):
        source = type(source)  # no factory would help
    if isinstance(source, type):
        return (
            f"cannot copy the class {source.__name__}: "
            f"{find_culprit(source, source.__name__)} ({error}).\n"
            "A class from a script takes along the globals that its methods use. Create that "
            "object in the constructor. Or leave the global as None in the script, and let "
            "worker_init set it."
        )
    if is_factory(source):
        return (
            f"cannot copy the factory: {find_culprit(source, 'factory')} ({error}).\n"
            "Create that object inside the factory, so that each copy has its own:\n"
            "    marlvec.concat_vec_envs(lambda: MyEnv(make_it()), 8, num_cpus=4)"
        )
    game = type(getattr(source, "unwrapped", source)).__name__
    culprit = find_culprit(source, "env")
    return f"cannot copy the environment: {culprit}.\n{_USE_A_FACTORY.format(game)}"
