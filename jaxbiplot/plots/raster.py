"""An image that is drawn without resampling where each of its pixels covers a whole number of dots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.transforms import IdentityTransform


class Raster(AxesImage):
    """RGBA bytes, bottom row first. Matplotlib's resampling, in floats, takes half of the time of a whole figure."""

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        pixels, box = np.asarray(self.get_array()), self.get_window_extent()
        left, bottom, width, height = dots = np.multiply(box.bounds, magnification)
        across, up = width / pixels.shape[1], height / pixels.shape[0]
        whole = np.allclose([*dots, across, up], np.round([*dots, across, up]), 0, 1e-6) and min(across, up) > 0.5
        unzoomed = self.axes is not None and np.allclose(box.bounds, self.axes.bbox.bounds)
        as_made = self.get_alpha() is None and self.get_interpolation() == "auto" and pixels.shape[2:] == (4,)
        if unsampled or not (whole and unzoomed and as_made and pixels.dtype == "uint8"):
            return super().make_image(renderer, magnification, unsampled)
        larger = np.ascontiguousarray(pixels).view("uint32").repeat(round(across), 1).repeat(round(up), 0)
        return larger.view("uint8"), round(left) / magnification, round(bottom) / magnification, IdentityTransform()


def show(ax: Axes, pixels: np.ndarray, frame: np.ndarray) -> None:
    """Fill the frame with the pixels, as `imshow` does."""
    image = Raster(ax, origin="lower", interpolation="auto", zorder=1, gid="raster", clip_path=ax.patch)
    image.set_data(pixels)
    image.set_extent(tuple(frame.ravel()))
    ax.set_aspect("equal")
    ax.add_image(image)
