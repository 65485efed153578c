"""Filming the first game of an evaluation."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..._batch.plan import CopySpec
from ..._errors import ArgumentError, ArgumentTypeError, GameDataError, MissingPackageError

_PACKAGES = {".gif": ["imageio"], ".mp4": ["imageio", "imageio_ffmpeg"]}
_FPS = 10  # for a game with no render_fps
_SHORTEST_GIF_FRAME = 20  # ms. Browsers show a shorter one for 100.


def read_path(video: Any) -> Path:
    if not isinstance(video, str | os.PathLike):
        raise ArgumentTypeError(f'video must be a path, such as "game.gif", but it is {video!r}.')
    path = Path(video).expanduser().absolute()
    if path.suffix.lower() not in _PACKAGES:
        raise ArgumentError(f"video must end in .gif or .mp4, but it is {str(video)!r}.")
    folder = next(folder for folder in path.parents if folder.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ArgumentError(f"the video cannot be written to {path}. Choose another path.")
    for package in _PACKAGES[path.suffix.lower()]:
        try:
            importlib.import_module(package)
        except ModuleNotFoundError as error:
            raise MissingPackageError(
                f'a video needs the package {package}. Run: pip install "imageio[ffmpeg]"'
            ) from error
    return path


class Camera:
    """Hands each frame straight to the file's writer, as a long game's would fill the memory."""

    def __init__(self, path: Path, spec: CopySpec) -> None:
        if spec.render_mode != "rgb_array":
            raise ArgumentError(
                f"a video needs pictures, but the game's render_mode is {spec.render_mode!r}. Make "
                'the game with render_mode="rgb_array".'
            )
        self.path = path
        self._fps = spec.metadata.get("render_fps") or _FPS
        self._writer: Any = None

    def add(self, frame: Any) -> None:
        if np.ndim(frame) not in (2, 3):
            raise GameDataError(
                f"render() must return a picture of shape (height, width, 3), but it returned "
                f'{frame!r:.100}. Return one where render_mode is "rgb_array".'
            )
        if self._writer is None:
            self._writer = self._open()
        self._writer.append_data(np.asarray(frame))

    def close(self) -> None:
        """A later frame starts the file afresh."""
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    def _open(self) -> Any:
        import imageio.v2

        settings: dict[str, Any] = {
            ".gif": {"duration": max(1000 / self._fps, _SHORTEST_GIF_FRAME), "loop": 0},
            ".mp4": {"fps": self._fps, "macro_block_size": 2},  # H.264 wants even sides
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return imageio.v2.get_writer(self.path, **settings[self.path.suffix.lower()])
