"""Filming the first episode of an evaluation."""

from __future__ import annotations

import contextlib
import importlib
import numbers
import os
from collections.abc import Callable, Iterator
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
_ROUNDING = 0.01  # by which a colour that is computed from 0 to 1 may pass 1

Writer = Callable[[Array], None]  # adds a frame to the file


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


class Camera(contextlib.ExitStack):
    """Writes each frame straight to the file, as those of a long episode would fill the memory.

    The end of a ``with`` block finishes the file, and a later frame starts it afresh.
    """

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
        super().__init__()
        self._path, self._fps = path, float(fps)
        self._write: Writer | None = None

    def add(self, frame: Any) -> None:
        picture = _as_bytes(_read_picture(frame))
        if self._write is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            open_file = _open_gif if self._path.suffix.lower() == ".gif" else _open_mp4
            self._write = self.enter_context(open_file(self._path, self._fps))
            self.callback(setattr, self, "_write", None)
        self._write(picture)


def _read_picture(frame: Any) -> Array:
    """A picture in grey, or with up to four channels."""
    picture = np.asarray(frame)
    has_channels = picture.ndim == 3 and picture.shape[2] <= 4
    if not ((picture.ndim == 2 or has_channels) and picture.size and picture.dtype.kind in "buif"):
        found = f"an array of shape {picture.shape}" if picture.ndim else f"{frame!r:.100}"
        raise GameDataError(
            "render() must return a picture of shape (height, width, 3), but it returned "
            f'{found}. Return one where render_mode is "rgb_array".'
        )
    if has_channels and picture.shape[2] == 1:
        return picture[:, :, 0]
    return picture


def _as_bytes(picture: Array) -> Array:
    """Values go from 0 to 1, or from 0 to 255. Any other range is stretched to fit."""
    if picture.dtype == np.uint8:
        return picture
    values = np.nan_to_num(picture.astype(np.float64), posinf=0, neginf=0)
    darkest, brightest = min(values.min(), 0), 1
    if values.max() > 1 + _ROUNDING:
        brightest = max(values.max(), 255)
    scaled: Array = (values - darkest) * (255 / (brightest - darkest))
    return scaled.round().clip(0, 255).astype(np.uint8)


@contextlib.contextmanager
def _open_gif(path: Path, fps: float) -> Iterator[Writer]:
    """imageio and Pillow's own writers keep every frame until the end. This one keeps the last."""
    from PIL import GifImagePlugin, Image, ImageChops

    settings = {"duration": max(1000 / fps, _SHORTEST_GIF_FRAME), "include_color_table": True}
    last = None

    def write(frame: Array) -> None:
        nonlocal last
        picture = Image.fromarray(frame).convert("RGB")
        box = 0, 0, *picture.size
        if last is None:
            file.writelines(GifImagePlugin.getheader(picture.quantize(), info={"loop": 0})[0])
        else:  # only the part that has changed is stored
            picture = picture.resize(last.size)
            box = ImageChops.difference(picture, last).getbbox() or (0, 0, 1, 1)
        file.writelines(GifImagePlugin.getdata(picture.crop(box).quantize(), box[:2], **settings))
        last = picture

    with path.open("wb") as file:
        try:
            yield write
        finally:
            file.write(b";")  # the format's last byte


@contextlib.contextmanager
def _open_mp4(path: Path, fps: float) -> Iterator[Writer]:
    """imageio does not look at how ffmpeg ended, so the file is read back."""
    import imageio.v2
    import imageio_ffmpeg  # type: ignore[import-untyped]

    path.write_bytes(b"")  # so that an older video cannot pass for this one
    with imageio.v2.get_writer(path, fps=fps, macro_block_size=2) as writer:  # H.264: even sides
        yield writer.append_data
    try:
        imageio_ffmpeg.count_frames_and_secs(path)
    except RuntimeError as error:
        raise ArgumentError(
            f"ffmpeg could not write the video {path}. It gives the reason on standard error. See "
            "that the disk has room, or ask for a .gif."
        ) from error
