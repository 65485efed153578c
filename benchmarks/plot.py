"""The stepping results as bars, one panel for each load."""

from matplotlib.figure import Figure as Canvas

from .figures import number

_OURS, _PEERS = "#1f6fb2", "#a9aeb4"


def draw(panels, games, path):
    """``panels`` maps a load's title to each contender's ``Figure``. The real games come first."""
    canvas = Canvas(figsize=(12, 9), layout="constrained")
    above, below = canvas.subfigures(2, 1, height_ratios=[2.1, 1])
    panels = list(panels.items())
    for part, rows, title, shown in (
        (above, 2, "Real games", panels[:games]),
        (below, 1, "Games that do no work", panels[games:]),
    ):
        grid = part.subplots(rows, 3, sharey=True).flatten()
        for axes, (load, rates) in zip(grid, shown):
            _draw_panel(axes, load, dict(rates))
        for axes in grid[len(shown) :]:
            axes.set_axis_off()
        grid[0].invert_yaxis()
        part.suptitle(f"{title}: thousands of rows a second, 8 copies (median and quartiles)")
    canvas.savefig(path, dpi=100)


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
        limit = ceiling.median / 1000
        axes.axvline(limit, color="black", linestyle="--", linewidth=1)
        axes.set_xlabel(f"ceiling (dashed): {number(limit)}", loc="right", size=9)
        widest = max(widest, limit)
    axes.set_xlim(0, 1.2 * widest)
    axes.set_title(title, size=11)
    axes.spines[["top", "right"]].set_visible(False)
