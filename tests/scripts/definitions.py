"""Run as a script: things that scripts define, each of which must work alike in a clean worker."""

import abc
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import logging
import pickle
import random
import re
import struct
import sys
import threading
import typing
import weakref
from os import environ
from pathlib import Path

import numpy as np
from games import Game

import marlvec


@functools.cache
def fibonacci(n):
    """Calls itself through its cache."""
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


class Board:
    size = 3

    @functools.lru_cache(maxsize=2, typed=True)  # noqa: B019
    def row(self, index):
        return [index] * self.size

    @staticmethod
    @functools.cache
    def empty():
        return []

    @functools.cached_property
    def cells(self):
        return [0] * self.size**2

    @functools.singledispatchmethod
    def place(self, piece):
        return "something"

    @place.register
    def _(self, piece: int):
        return "a number"

    first_row = functools.partialmethod(lambda self, index: self.row(index), 0)


def caches():
    board = Board()
    assert board.row(1) is board.row(1) and board.cells is board.cells
    assert Board.empty() is Board.empty()
    settings = Board.row.cache_parameters()
    return fibonacci(80), fibonacci.__doc__, fibonacci.__name__, settings, board.first_row()


@functools.singledispatch
def describe(thing):
    return "something"


@describe.register
def _(thing: Board):
    return "a board"


def dispatch():
    return describe(Board()), describe(1), Board().place(1), Board().place("")


class Move(enum.Enum):
    UP = (0, 1)
    NORTH = (0, 1)
    DOWN = (0, -1)

    def __init__(self, dx, dy):
        self.dy = dy

    @property
    def opposite(self):
        return OPPOSITES[self]


OPPOSITES = {Move.UP: Move.DOWN}


class Piece(enum.IntEnum):
    PAWN = 1, "p"

    def __new__(cls, value, letter):
        piece = int.__new__(cls, value)
        piece._value_, piece.letter = value, letter
        return piece


class Walls(enum.Flag):
    NONE = 0
    LEFT = 1
    RIGHT = 2
    BOTH = 3


class Team(str, enum.Enum):
    RED = "red"


@dataclasses.dataclass(frozen=True)
class Size:
    width: int
    height: int


class Arena(Size, enum.Enum):
    SMALL = 2, 3


class Offset(tuple, enum.Enum):
    LEFT = (-1, 0)


def enums():
    assert Arena.SMALL.height == 3 and Offset.LEFT == Offset.LEFT.value == (-1, 0)
    assert Move.NORTH is Move.UP is Move((0, 1)) and Walls.BOTH is Walls.LEFT | Walls.RIGHT
    return Move.UP.opposite.dy, list(Move), Piece(1).letter, Piece.PAWN + 1, Walls.NONE, Team("red")


@dataclasses.dataclass(frozen=True, order=True)
class Cell:
    x: int
    y: int = 0

    def name(self):
        return NAMES.get(self)


@dataclasses.dataclass(slots=True)
class Unit:
    cell: Cell
    items: list = dataclasses.field(default_factory=list)


class Step(typing.NamedTuple):
    dx: int
    dy: int = 0

    def is_legal(self):
        return self in STEPS


class Slotted:
    __slots__ = ("__secret", "open")

    def __init__(self):
        self.__secret, self.open = 1, 2

    def __eq__(self, other):
        return (self.__secret, self.open) == (other.__secret, other.open)


Pair = collections.namedtuple("Pair", "left right")
NAMES, STEPS = {Cell(0): "home"}, {Step(1), Step(-1)}


def records():
    unit = Unit(Cell(1))
    assert dataclasses.fields(Cell)[0].default is dataclasses.MISSING
    assert pickle.loads(pickle.dumps(unit)) == copy.deepcopy(unit) == unit
    sealed = not hasattr(Slotted(), "__dict__")
    made = unit, dataclasses.asdict(unit), Slotted(), Pair(1, 2)._replace(left=3)
    return Cell(0).name(), Step(1).is_legal(), sealed, made


class Rule(abc.ABC):
    kinds = {}

    def __init_subclass__(cls, *, key):
        Rule.kinds[key] = cls

    @abc.abstractmethod
    def score(self): ...


class Double(Rule, key="double"):
    def score(self):
        return 2


class Counted(type):
    names = []

    def __new__(cls, name, bases, namespace):
        cls.names.append(namespace["label"])
        return super().__new__(cls, name, bases, namespace)


class Labelled(metaclass=Counted):
    label = "one"


def hooks():
    with contextlib.suppress(TypeError):
        return Rule()
    return {key: kind().score() for key, kind in Rule.kinds.items()}, Labelled.names


class Actions:
    WAIT, FIRE, AIM = range(3)

    class Only:
        instance = None

        def __new__(cls):
            cls.instance = cls.instance or super().__new__(cls)
            return cls.instance


class Late(Actions):
    WAIT = 5


class Later(Late):
    pass


class Mixed(Later, Actions):
    WAIT = 0


ONLY, DEPTH = Actions.Only(), 4


def attributes():
    class Inner:
        depth = DEPTH

    names = [name for name in vars(Actions) if name.isupper()]
    return names, Mixed.WAIT, Actions.Only() is ONLY, Actions.Only.__qualname__, Inner.depth


AgentId = typing.NewType("AgentId", str)
Item, Arguments = typing.TypeVar("Item"), typing.ParamSpec("Arguments")


class Scores(typing.TypedDict):
    best: float


class MoreScores(Scores):
    worst: float


class Scorer(typing.Protocol):
    def score(self) -> "Scores": ...


class Stack(typing.Generic[Item]):
    def push(self, item: Item, then: typing.Callable[Arguments, None] | None = None) -> AgentId:
        return AgentId(item)


def annotations():
    return Stack[str]().push("p0"), MoreScores(best=1.0, worst=0.0), Scorer.__name__


def twice(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * function(*args)

    return wrapper


@contextlib.contextmanager
def locked():
    with LOCK, Guarded.lock:
        yield


class Guarded:
    lock = threading.RLock()


@twice
def count(limit):
    with locked():
        return sum(n for n in range(limit))


LOCK, LOG = threading.Lock(), logging.getLogger("script")
PATTERN, LAYOUT = re.compile(r"p(\d)"), struct.Struct("<h")
TALLY, BOARDS = collections.defaultdict(lambda: 5), weakref.WeakValueDictionary()
ENTROPY, CLIP = random.SystemRandom(), np.vectorize(lambda x: min(x, 1), otypes=[int])
CLIP([2])


def objects():
    assert LOG is logging.getLogger("script") and environ is sys.modules["os"].environ
    found = PATTERN.match("p1")[1], LAYOUT.pack(1), TALLY["new"], len(BOARDS)
    return count(3), found, ENTROPY.randrange(1), CLIP([0, 2]).tolist(), Path(__file__).name


PROBES = [caches, dispatch, enums, records, hooks, attributes, annotations, objects]


class Probing(Game):
    def probe(self, index):
        return PROBES[index]()


expected = [probe() for probe in PROBES]
for num_cpus in (0, 2):
    with marlvec.concat_vec_envs([Probing(), Probing], 2, num_cpus=num_cpus) as env:
        for index, probe in enumerate(PROBES):
            found = env.env_method("probe", index)
            assert found == [expected[index]] * 4, (probe.__name__, found[0], expected[index])
assert [probe() for probe in PROBES] == expected  # making copies has not harmed the script's own
print(len(PROBES), "alike")
