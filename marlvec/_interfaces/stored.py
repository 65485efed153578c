"""Pickling a vector env as its recipe, and starting the loaded one on first use."""

from __future__ import annotations

from typing import Any, ClassVar

from .. import _pickling
from .._base.needs import Needs
from .._errors import ArgumentError, ClosedError
from .._pickling.env_fn import FORMAT, check_format
from .._runtime.engine.engine import Engine
from .._runtime.engine.start import start_engine
from .._runtime.recipe import make_recipe


class Started:
    """A descriptor that starts an unpickled env when the attribute is first read.

    It is for attributes to which a base class gives a default, as `__getattr__` never sees those.
    """

    def __init__(self, default: Any) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, env: Storable | None, owner: type) -> Any:
        if env is None:
            return self._default
        env._wake()
        return vars(env).get(self._name, self._default)


class Storable:
    """A vector env that pickles as its arguments, and the attributes that the user has added.

    It is in one of three states. A started env has an `_engine`. An unpickled one has `_stored`
    instead, until its first use. One whose constructor failed has neither.

    `_ours` holds the names of the attributes that starting has set, which are not pickled.
    """

    _needs: ClassVar[Needs]
    _engine: Engine
    _stored: dict[str, Any]

    def _open(self, engine: Engine) -> None:
        """Takes over a started engine."""
        before = dict(vars(self))
        self._engine = engine
        try:
            self._describe()
        except BaseException:
            engine.close(hastily=True)
            raise
        self._ours = {*vars(self), "_ours", "_storing", "closed"} - before.keys()
        vars(self).update(before)  # what the user assigned to a loaded env

    def _describe(self) -> None:
        """Sets the attributes that follow from the engine."""
        raise NotImplementedError

    def _wake(self) -> None:
        """Starts an unpickled env. On any other it does nothing."""
        stored = vars(self).get("_stored")
        if stored is None or vars(self).get("closed"):
            return
        del self._stored
        try:
            self._open(self._start_stored(stored))
        except BaseException:
            vars(self).pop("_engine", None)
            self._stored = stored
            raise

    def _start_stored(self, stored: dict[str, Any]) -> Engine:
        if stored["options"] is None:
            raise ArgumentError(
                "this vector env was stored inside its own opponent, without its options. Use "
                "the outer one, or make a new one."
            )
        options = _pickling.loads(stored["options"])
        arguments = {name: x for name, x in stored["arguments"].items() if name != "base_class"}
        return start_engine(make_recipe(**arguments, needs=self._needs, given=options))

    def _running(self) -> Engine:
        """The engine, which is started first if the env was unpickled."""
        self._wake()
        if "_engine" not in vars(self):
            raise ClosedError("the vector env is closed, or was never built. Make a new one.")
        return self._engine

    def _store(self) -> dict[str, Any]:
        recipe = self._engine.recipe
        # The opponent may hold a model that holds this env, and so on for ever.
        if vars(self).get("_storing"):
            return {"arguments": recipe.arguments(), "options": None}
        self._storing = True
        try:
            options = recipe.pickled_options()
        finally:
            self._storing = False
        return {"arguments": recipe.arguments(), "options": options}

    def __getstate__(self) -> dict[str, Any]:
        fields = vars(self)
        ours = fields.get("_ours", {"_stored", "closed"})
        attributes = {name: value for name, value in fields.items() if name not in ours}
        stored = fields["_stored"] if "_stored" in fields else self._store()
        return {**stored, "format": FORMAT, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "vector env")
        vars(self).update(state["attributes"])
        self._stored = {key: value for key, value in state.items() if key != "attributes"}
