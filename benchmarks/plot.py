"""The stepping results as bars, one panel for each load."""

from matplotlib.figure import Figure as Canvas

from .figures import number

_OURS, _PEERS = "#1f6fb2", "#a9aeb4"


def draw(panels, path):
    """``panels`` maps a load's title to each contender's rate, as a ``Figure``."""
    canvas = Canvas(figsize=(12, 6.4), layout="constrained")
    grid = canvas.subplots(2, 3, sharey=True).flatten()
    for axes, (title, rates) in zip(grid, panels.items()):
        _draw_panel(axes, title, dict(rates))
    for axes in grid[len(panels) :]:
        axes.set_axis_off()
    grid[0].invert_yaxis()
    canvas.suptitle("Thousands of rows a second, 8 copies (median and quartiles; longer is faster)")
    canvas.savefig(path, dpi=110)


def _draw_panel(axes, title, rates):
    ceiling = rates.pop("ceiling", None)
    for line, rate in rates.items():
        low, median, high = (value / 1000 for value in rate)
        colour = _OURS if line.startswith("marlvec") else _PEERS
        axes.barh(line, median, color=colour, xerr=[[median - low], [high - median]])
        axes.annotate(
            number(median),
            (high, line),
            (4, 0),
            textcoords="offset points",
            va="center",
            size=9,
            bbox={"color": "white", "pad": 0.5},
        )
    widest = max(rate.high for rate in rates.values()) / 1000
    if ceiling:
        limit, label = ceiling.median / 1000, "ceiling"
        if limit < 2 * widest:  # without work it is far off, and would flatten the bars
            axes.axvline(limit, color="black", linestyle="--", linewidth=1)
            widest, label = max(widest, limit), "ceiling (dashed)"
        axes.set_xlabel(f"{label}: {number(limit)}", loc="right", size=9)
    axes.set_xlim(0, 1.2 * widest)
    axes.set_title(title, size=11)
    axes.spines[["top", "right"]].set_visible(False)
