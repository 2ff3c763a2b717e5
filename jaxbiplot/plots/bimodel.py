"""Gabriel's bimodel: the biplot in three dimensions, seen from several sides."""

from typing import Any

from matplotlib.figure import Figure

from jaxbiplot.methods.fit import Fit
from jaxbiplot.plots.biplot import plot
from jaxbiplot.plots.canvas import AS_TEXT, FAINT, Page, shorten


def bimodel(fit: Fit, color: Any = None, *, azimuth: float = 35, elevation: float = 25, **options: Any) -> Figure:
    """Draw the three plane views of the first three dimensions, and one that is turned; see `Fit.turn`.

    `options` are those of `plot`. For any other view, plot `fit.turn(...)`.
    """
    solid = fit.view(1, 2, 3)
    turned = solid.turn(azimuth=azimuth, elevation=elevation)
    views = {
        "From the front": solid.view(1, 2),
        "From the side": solid.view(3, 2),
        "From above": solid.view(1, 3),
        f"Turned {azimuth:g}°, tilted {elevation:g}°": turned,
    }
    page = Page(14.5, 12)
    for number, (title, view) in enumerate(views.items()):
        ax = page.add_axes((0.055 + 0.495 * (number % 2), 0.53 - 0.455 * (number // 2), 0.37, 0.385))
        plot(view, color, ax, title=f"{title}: {view.quality:.1%} of the variance", caption=False, **options)
    title = f"Bimodel of {shorten(fit.account.name, 60)}: {solid.quality:.1%} of the variance"
    page.text(0.055, 0.96, title, fontsize=14, fontweight="bold", **AS_TEXT)
    caption = " ".join([f"GH′ scaling; {fit.treatment}. Each view has its own stretch for the arrows.", *fit.notes])
    page.text(0.055, 0.012, caption, fontsize=8, color=FAINT, wrap=True, **AS_TEXT)
    return page
