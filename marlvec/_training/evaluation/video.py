"""Filming the first episode of an evaluation."""

from __future__ import annotations

import importlib
import numbers
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..._batch.plan import CopySpec
from ..._batch.spaces import Array
from ..._errors import ArgumentError, ArgumentTypeError, GameDataError, MissingPackageError, warn

_PACKAGES = {".gif": ["imageio"], ".mp4": ["imageio", "imageio_ffmpeg"]}  # imageio brings Pillow
_FPS = 10  # for a game with no usable render_fps
_SLOWEST, _FASTEST = 0.01, 1000  # frames a second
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
    """Writes each frame straight to the file, as those of a long episode would fill the memory."""

    def __init__(self, path: Path, spec: CopySpec) -> None:
        if spec.render_mode != "rgb_array":
            raise ArgumentError(
                f"a video needs pictures, but the game's render_mode is {spec.render_mode!r}. Make "
                'the game with render_mode="rgb_array".'
            )
        fps: Any = spec.metadata.get("render_fps") or _FPS
        if not (isinstance(fps, numbers.Real) and _SLOWEST <= float(fps) <= _FASTEST):
            warn(
                f"the game's render_fps is {fps!r}, so the video gets {_FPS} frames a second. Set "
                f'metadata["render_fps"] to a number from {_SLOWEST} to {_FASTEST}.'
            )
            fps = _FPS
        self._path, self._fps = path, float(fps)
        self._file: _Gif | _Mp4 | None = None

    def add(self, frame: Any) -> None:
        if np.ndim(frame) not in (2, 3):
            raise GameDataError(
                f"render() must return a picture of shape (height, width, 3), but it returned "
                f'{frame!r:.100}. Return one where render_mode is "rgb_array".'
            )
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            kind = _Gif if self._path.suffix.lower() == ".gif" else _Mp4
            self._file = kind(self._path, self._fps)
        self._file.add(np.asarray(frame))

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        """A later frame starts the file afresh."""
        file, self._file = self._file, None
        if file is not None:
            file.close()
        if isinstance(file, _Mp4) and kind is None:
            file.check()


class _Gif:
    """imageio and Pillow's own writers keep every frame until the end. This one keeps the last."""

    def __init__(self, path: Path, fps: float) -> None:
        self._duration = max(1000 / fps, _SHORTEST_GIF_FRAME)
        self._file = path.open("wb")
        self._last: Any = None

    def add(self, frame: Array) -> None:
        from PIL import GifImagePlugin, Image, ImageChops

        picture = Image.fromarray(frame).convert("RGB")
        box = 0, 0, *picture.size
        if self._last is None:
            header = GifImagePlugin.getheader(picture.quantize(), info={"loop": 0})[0]
            self._file.writelines(header)
        else:  # only the part that has changed is stored
            picture = picture.resize(self._last.size)
            box = ImageChops.difference(picture, self._last).getbbox() or (0, 0, 1, 1)
        self._last, part = picture, picture.crop(box).quantize()
        self._file.writelines(
            GifImagePlugin.getdata(part, box[:2], duration=self._duration, include_color_table=True)
        )

    def close(self) -> None:
        with self._file:
            self._file.write(b";")  # the format's last byte


class _Mp4:
    def __init__(self, path: Path, fps: float) -> None:
        import imageio.v2

        path.write_bytes(b"")  # so that an older video cannot pass for this one
        self._path = path
        self._writer = imageio.v2.get_writer(path, fps=fps, macro_block_size=2)  # H.264: even sides
        self.add, self.close = self._writer.append_data, self._writer.close

    def check(self) -> None:
        """imageio does not look at how ffmpeg ended, so the file is read back."""
        import imageio_ffmpeg  # type: ignore[import-untyped]

        try:
            imageio_ffmpeg.count_frames_and_secs(self._path)
        except RuntimeError as error:
            raise ArgumentError(
                f"ffmpeg could not write the video {self._path}. It gives the reason on standard "
                "error. See that the disk has room, or ask for a .gif."
            ) from error
