"""What an editor shows: docstrings, type hints and source for every public name."""

import ast
import doctest
import functools
import importlib
import importlib.util
import inspect
import re
import sys
import typing
from pathlib import Path

import numpy as np
import pytest

import marlvec

# Each module and class that needs another library, with that library.
MODULES = {"marlvec": "marlvec", "marlvec.mpe": "marlvec", "marlvec.sb3": "stable_baselines3"}
OPTIONAL_CLASSES = {"AgileRLVecEnv": "agilerl", "TorchRLEnv": "torchrl"}
NEED_AN_EXAMPLE = [
    "marlvec.ArrayGame",
    "marlvec.EnvFn",
    "marlvec.OpponentPool",
    "marlvec.check",
    "marlvec.concat_vec_envs",
    "marlvec.evaluate",
    "marlvec.mpe.simple_spread",
    "marlvec.sb3.FrozenPolicy",
    "marlvec.sb3.GameEvalCallback",
    "marlvec.sb3.SelfPlayCallback",
    "marlvec.sb3.learn_together",
]


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "marlvec"


def exported():
    """The classes and functions that users import, by their full names."""
    found = {}
    for module, library in MODULES.items():
        if importlib.util.find_spec(library):
            names = importlib.import_module(module).__all__
            found |= {f"{module}.{name}": getattr(sys.modules[module], name) for name in names}
    for name, library in OPTIONAL_CLASSES.items():
        if importlib.util.find_spec(library):
            found[f"marlvec.{name}"] = getattr(marlvec, name)
    return {name: thing for name, thing in found.items() if callable(thing)}


def members(cls):
    """Yields each public method and property that marlvec gives a class, with its function."""
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        function = member
        for holder in ("fget", "func", "__func__"):  # property, cached_property, classmethod
            function = getattr(function, holder, function)
        if not name.startswith("_") and inspect.isfunction(function) and is_ours(function):
            yield member, function


def public_things():
    """Each thing once, by name: the object that is documented, and the one that has the code."""
    things = {}
    for thing in EXPORTED.values():
        things[thing] = thing
        if inspect.isclass(thing):
            things.update(members(thing))
    return {
        f"{code.__module__.removeprefix('marlvec.')}.{code.__qualname__}": (thing, code)
        for thing, code in things.items()
    }


def examples(thing):
    return doctest.DocTestParser().get_examples(thing.__doc__ or "")


EXPORTED = exported()
THINGS = public_things()


def test_the_search_finds_functions_classes_methods_and_properties():
    names = {code.__name__ for _, code in THINGS.values()}
    assert names >= {"concat_vec_envs", "OpponentPool", "env_method", "alive"}


@pytest.mark.parametrize("name", THINGS)
def test_the_docstring_names_each_argument_and_the_result(name):
    thing, code = THINGS[name]
    doc = code.__doc__ if inspect.isclass(code) else inspect.getdoc(code)
    assert doc, "no docstring"
    if isinstance(thing, property | functools.cached_property):
        return
    if inspect.isclass(code):
        code = code.__init__
        if not is_ours(code):
            return
        doc += f"\n{code.__doc__}"
    signature = inspect.signature(code)
    missing = [
        argument
        for argument in signature.parameters
        if argument not in ("self", "cls")
        and not argument.startswith("_")
        and not re.search(rf"^[ *]*{argument}( \(.*\))?:|`\**{argument}[`=]", doc, re.MULTILINE)
    ]
    if signature.return_annotation not in (None, "None", "NoReturn"):
        missing += [] if re.search(r"^ *(Returns|Yields)\b", doc, re.MULTILINE) else ["Returns"]
    assert not missing, f"the docstring lacks {', '.join(missing)}"


@pytest.mark.parametrize("name", THINGS)
def test_the_type_hints_and_the_source_can_be_read(name):
    _, code = THINGS[name]
    if inspect.isclass(code):
        # `get_type_hints` reads the bases too, and fails on Gymnasium's, SB3's and TorchRL's own.
        for cls in filter(is_ours, code.__mro__):
            inspect.get_annotations(cls, eval_str=True)
        if is_ours(code.__init__):
            typing.get_type_hints(code.__init__)
    else:
        typing.get_type_hints(code)
    assert re.search(rf"(def|class) {code.__name__}\b", inspect.getsource(code))


@pytest.mark.parametrize("name", NEED_AN_EXAMPLE)
def test_the_main_names_have_an_example(name):
    pytest.importorskip(MODULES[name.rpartition(".")[0]])
    assert examples(EXPORTED[name]), "no example"


@pytest.mark.parametrize("name", [name for name, (_, code) in THINGS.items() if examples(code)])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"marlvec": marlvec, "np": np}
    test = doctest.DocTestParser().get_doctest(THINGS[name][1].__doc__, names, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failures = []
    runner.run(test, out=failures.append)
    assert not failures, "".join(failures)


def test_the_reference_has_every_public_name():
    pages = (Path(__file__).parents[2] / "docs").glob("reference*.md")
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    shown = {EXPORTED.get(name) for name in re.findall(r"^::: (\S+)", text, re.MULTILINE)}
    assert [name for name, thing in EXPORTED.items() if thing not in shown] == []


def test_all_our_warnings_derive_from_marlvec_warning():
    """Reads the source for every warning class that is defined, or passed to a `warn`."""
    defined, categories = {}, []
    for path in Path(marlvec.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef) and node.name.endswith("Warning"):
                defined[node.name] = getattr(marlvec, node.name)
            elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("warn", "warnings.warn"):
                given = [*node.args[1:2], *(k.value for k in node.keywords if k.arg == "category")]
                default = "MarlvecWarning" if ast.unparse(node.func) == "warn" else "UserWarning"
                categories.append(ast.unparse(given[0]) if given else default)
    assert all(issubclass(cls, marlvec.MarlvecWarning) for cls in defined.values())
    assert set(re.findall(r"\w*Warning", " ".join(categories))) == set(defined)
