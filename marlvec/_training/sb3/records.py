"""The files that ``GameEvalCallback`` writes, and reading them back when a run resumes.

A job may be killed at any moment, so each file is written under another name and then renamed.
Whenever the best model's folder has statistics, they belong to the model beside them.
"""

from __future__ import annotations

import contextlib
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._batch.spaces import Array
from ..._errors import warn

LOG, BEST, NORMALIZER = "evaluations.npz", "best_model.zip", "best_vecnormalize.pkl"
COLUMNS = "timesteps", "results", "ep_lengths", "win_rates", "draw_rates"
# Members that we add to the best model's archive, and that SB3 passes over.
_SCORE, _STATISTICS = "marlvec_mean_reward", "marlvec_vecnormalize"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError)


def write_log(path: Path, columns: Sequence[Sequence[Any]]) -> None:
    """``columns`` go as in ``COLUMNS``, and have an entry for each evaluation."""
    timesteps, results, lengths, *rates = columns
    unknown = [np.nan] * (len(timesteps) - len(rates[0]))  # the first releases stored no rates
    rates = [[*unknown, *column] for column in rates]
    values = timesteps, _padded(results), _padded(lengths), *rates
    arrays: Mapping[str, Any] = dict(zip(COLUMNS, values))
    with _replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_log(path: Path) -> list[list[Any]] | None:
    """The columns of the log, if there is one."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            scores = [list(stored[name]) for name in ("results", "ep_lengths")]
            rates = [stored.get(name, np.zeros(0)).tolist() for name in ("win_rates", "draw_rates")]
            return [stored["timesteps"].tolist(), *scores, *rates]
    except FileNotFoundError:
        return None
    except _DAMAGE:
        _set_aside("cannot be read", path)
        return None


def write_best(folder: Path, model: Any, score: float) -> None:
    """Replaces the best model and its statistics.

    Two files cannot be replaced at once. So the old statistics go first and the new ones come last,
    and a kill in between leaves a model without any. Its archive holds a spare copy for that case.
    """
    normalizer = model.get_vec_normalize_env()
    with contextlib.ExitStack() as renames:  # they run in reverse order, and only after a success
        members = {_SCORE: repr(score).encode()}
        if normalizer is not None:
            statistics = renames.enter_context(_replacing(folder / NORMALIZER))
            normalizer.save(statistics)
            members[_STATISTICS] = statistics.read_bytes()
        draft = renames.enter_context(_replacing(folder / BEST))
        model.save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            for name, contents in members.items():
                archive.writestr(name, contents)
        (folder / NORMALIZER).unlink(missing_ok=True)


def resume_best(folder: Path, logged: float) -> float:
    """Returns the stored model's mean reward, and puts back its statistics if they are missing.

    A model that version 0.1.0 saved has no score of its own, and gets the best ``logged`` one.
    """
    try:
        members = _read_archive(folder / BEST)
    except FileNotFoundError:
        return -np.inf
    except _DAMAGE:
        _set_aside("cannot be read", folder / BEST, folder / NORMALIZER)
        return -np.inf
    score = float(members.get(_SCORE, logged))
    if score == -np.inf:
        _set_aside("has no score on record", folder / BEST, folder / NORMALIZER)
    elif _STATISTICS in members and not (folder / NORMALIZER).exists():
        with _replacing(folder / NORMALIZER) as draft:
            draft.write_bytes(members[_STATISTICS])
    return score


def _read_archive(path: Path) -> dict[str, bytes]:
    """Our members of a model's archive. Raises one of ``_DAMAGE`` unless the model is whole.

    The weights in it are archives too. So a file that was cut short may still open, as one of them.
    """
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if "policy.pth" not in names or archive.testzip() is not None:
            raise zipfile.BadZipFile(path)
        return {name: archive.read(name) for name in (_SCORE, _STATISTICS) if name in names}


def _set_aside(fault: str, *paths: Path) -> None:
    """Keeps files that a resumed run cannot continue, and would write over."""
    kept = {path: path.with_name(f"earlier_{path.name}") for path in paths}
    for earlier in kept.values():  # so that files of two runs are never paired
        earlier.unlink(missing_ok=True)
    for path in filter(Path.exists, paths):
        path.replace(kept[path])
    warn(f"{paths[0]} {fault}, so this run starts another. It is kept as {kept[paths[0]].name}.")


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    yield draft
    draft.replace(path)


def _padded(rows: Sequence[Array]) -> list[Array]:
    """A resumed run may play another number of episodes. Shorter rows then end in NaN."""
    width = max(map(len, rows))
    padded = []
    for row in rows:
        if len(row) < width:
            row = np.append(row, [np.nan] * (width - len(row)))
        padded.append(row)
    return padded
