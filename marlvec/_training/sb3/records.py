"""The files that ``GameEvalCallback`` writes, and reading them back when a run resumes.

A job may be killed at any moment, so each file is written under another name and then renamed.
"""

from __future__ import annotations

import contextlib
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._batch.spaces import Array
from ..._errors import warn

LOG, BEST, NORMALIZER = "evaluations.npz", "best_model.zip", "best_vecnormalize.pkl"
COLUMNS = "timesteps", "results", "ep_lengths", "win_rates", "draw_rates"
_SCORE = "marlvec_mean_reward"  # a member of the best model's archive, which SB3 passes over


def write_log(path: Path, columns: Sequence[Sequence[Any]]) -> None:
    """``columns`` go as in ``COLUMNS``, and have an entry for each evaluation."""
    timesteps, results, lengths, *rates = columns
    unknown = [np.nan] * (len(timesteps) - len(rates[0]))  # the first releases stored no rates
    values = timesteps, _padded(results), _padded(lengths), *([*unknown, *own] for own in rates)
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
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
        _set_aside("cannot be read", path)
        return None


def write_best(folder: Path, model: Any, score: float) -> None:
    with _replacing(folder / BEST) as draft:
        model.save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.writestr(_SCORE, repr(score))
        if (normalizer := model.get_vec_normalize_env()) is not None:
            with _replacing(folder / NORMALIZER) as statistics:
                normalizer.save(statistics)


def read_best_score(folder: Path, logged: float) -> float:
    """The stored model's mean reward. One that an earlier release saved has the best ``logged``."""
    try:
        with zipfile.ZipFile(folder / BEST) as archive:
            score = float(archive.read(_SCORE)) if _SCORE in archive.namelist() else logged
    except FileNotFoundError:
        return -np.inf
    except zipfile.BadZipFile:
        score = -np.inf
    if score == -np.inf:
        _set_aside("has no score on record", folder / BEST, folder / NORMALIZER)
    return score


def _set_aside(fault: str, *paths: Path) -> None:
    """Keeps files that a resumed run cannot continue, and would write over."""
    for path in filter(Path.exists, paths):
        path.replace(path.with_name(f"earlier_{path.name}"))
    warn(f"{paths[0]} {fault}, so this run starts another. It is kept as earlier_{paths[0].name}.")


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    yield draft
    draft.replace(path)


def _padded(rows: Sequence[Array]) -> list[Array]:
    """A resumed run may play another number of episodes. Shorter rows then end in NaN."""
    width = max(map(len, rows))
    return [row if len(row) == width else np.r_[row, [np.nan] * (width - len(row))] for row in rows]
