"""The figures: each as a PNG for the page and for slides, and as a PDF for a paper."""

import difflib
import io
import math
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import cycle, product
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from dqn.config import games
from dqn.errors import UserError
from dqn.reporting import words
from dqn.reporting.comparisons import METRICS, Comparison
from dqn.reporting.curves import Floats
from dqn.reporting.estimates import Estimate
from dqn.reporting.results import Result, ours
from dqn.reporting.settings import FigureConfig, XAxis
from dqn.reporting.study import Study

DPI = 200
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # labels are the user's words, dollar signs and all
    "pdf.fonttype": 42,  # many venues refuse the default, Type 3
    "savefig.bbox": "standard",  # "tight", from a matplotlibrc, would change the size
    "axes.formatter.use_mathtext": True,  # no tick uses it, but the font cmr10 warns without it
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.6,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
}
# From palettes for colour-blind readers: six of Okabe and Ito's, then four of Paul Tol's.
_COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#882255", "#999933", "#117733"),
)
_REFERENCE_LINES: tuple[tuple[str, Any], ...] = (
    *(("#222222", "--"), ("#777777", "-."), ("#222222", ":"), ("#999999", "--")),
    *product(("#555555", "#aaaaaa"), ((0, (8, 2)), (0, (1, 3)), (0, (4, 1, 1, 1, 1, 1)), "-")),
)
_BAND: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}
_X_LABELS = {"frames": "Frames", "steps": "Steps", "hours": "Wall time (hours)"}
_MOST_COLUMNS = 6
_MOST_PAIRS = 15
_TITLE_SCALE = 9 / 8
_FALLBACK_FONT = "DejaVu Sans"  # comes with matplotlib, and has letters such as ε that others lack
# Layouts are worked out in inches at the usual font size, and `_figure` zooms them to the user's.
_LEAST_CELL_INCHES = (1.25, 0.85)  # the width and height of a panel with its title and ticks
_TICK_INCHES = (0.34, 0.2)  # the least from one tick to the next, along x and y
_LINE_INCHES = 0.17
_LETTER_INCHES = 0.068
_LABEL_LETTERS = 36

Styles = Mapping[str, dict[str, Any]]  # matplotlib's keywords for each label's line


@dataclass(frozen=True)
class Image:
    png: bytes
    pdf: bytes
    width_inches: float


def check_font(font: str) -> None:
    """Left alone, matplotlib would draw with another font in place of one that it lacks."""
    try:
        font_manager.findfont(font_manager.FontProperties(family=[font]), fallback_to_default=False)
    except ValueError:
        similar = difflib.get_close_matches(font, font_manager.get_font_names(), cutoff=0.5)
        raise UserError(
            f"figure.font={font}: matplotlib knows no such font. Give serif, sans-serif, monospace "
            f"or an installed font, such as {' or '.join(similar) or 'STIXGeneral'}. If you have "
            f"just installed it, delete fontlist-*.json in {mpl.get_cachedir()}."
        ) from None


def draw(study: Study) -> dict[str, Image]:
    """By the stem of the file's name."""
    with mpl.rc_context(rc_params(study.config.figure)):
        return {name: _render(figure) for name, figure in plot(study)}


def rc_params(look: FigureConfig) -> dict[Any, Any]:
    return _STYLE | {
        "font.family": [look.font, _FALLBACK_FONT],
        "font.size": look.font_size_points,
        "axes.titlesize": _TITLE_SCALE * look.font_size_points,
        "figure.labelsize": _TITLE_SCALE * look.font_size_points,
    }


def numbered(name: str, index: int) -> str:
    """The name of a figure of the comparison at `index`."""
    return f"{name}_{index + 1}" if index else name


def metric_name(study: Study, metric: str) -> str:
    """The name of its figure."""
    names = [re.sub(r"\W", "_", each).lower() for each in study.metrics]
    index = list(study.metrics).index(metric)
    return numbered(f"metric_{names[index]}", names[:index].count(names[index]))


def line_styles(study: Study) -> Styles:
    """Ours are coloured and solid, and what is published is grey and broken."""
    count = len(study.groups)
    many = mpl.colormaps["turbo"](np.linspace(0.05, 0.95, count))
    colors = _COLORS if count <= len(_COLORS) else map(to_hex, many)
    styles = {
        group.label: {"color": color, "linestyle": "-"}
        for group, color in zip(study.groups, colors, strict=False)
    }
    for results in study.results.values():
        published = (result for result in results if result.is_published)
        for result, (color, dashes) in zip(published, cycle(_REFERENCE_LINES)):
            styles[result.label] = {"color": color, "linestyle": dashes}
    return styles


def plot(study: Study) -> Iterator[tuple[str, Figure]]:
    styles, config, look = line_styles(study), study.config, study.config.figure
    curves = {
        f"{kind}_curves": (f"{kind.capitalize()} score", results)
        for kind, results in study.results.items()
    }
    curves |= {metric_name(study, name): (name, each) for name, each in study.metrics.items()}
    for name, (y_label, results) in curves.items():
        if extents := _extents(study, results):
            yield name, _curves(extents, results, y_label, config.x, styles, look)
    for index, comparison in enumerate(study.comparisons):
        basis = f"{config.scores} scores on {words.count(len(comparison.games), 'game')}"
        axis = f"{study.scale.title} score, by {study.scale.source}\n({basis})"
        yield numbered("aggregates", index), _aggregates(comparison, axis, styles, look)
        if comparison.iqm_curves:
            yield numbered("iqm_curves", index), _iqm_curves(comparison, study, styles)
        yield numbered("profiles", index), _profiles(comparison, axis, styles, look)
        if comparison.improvements:
            yield numbered("improvement", index), _improvements(comparison, basis, styles, look)


def _render(figure: Figure) -> Image:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI)
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})  # so reruns are equal
    return Image(png.getvalue(), pdf.getvalue(), figure.get_figwidth())


def _width(look: FigureConfig, natural: float) -> float:
    return look.width_inches / look.zoom if look.width_inches else natural


def _height(look: FigureConfig, natural: float, least: float) -> float:
    look.require("height_inches", least)
    return look.height_inches / look.zoom if look.height_inches else natural


def _figure(look: FigureConfig, width: float, height: float, **options: Any) -> Figure:
    return Figure(figsize=(width * look.zoom, height * look.zoom), **options)


def _extents(study: Study, results: Sequence[Result]) -> dict[str, float]:
    """For each game that we have curves of, how far along the axis they reach."""
    ends: dict[str, float] = {}
    for game, result in product(study.games, ours(results)):
        for curve in filter(None, [result.curves.get(game), *result.unfinished.get(game, [])]):
            ends[game] = max(ends.get(game, 0), getattr(curve, study.config.x)[-1])
    return {game: end or 1 for game, end in ends.items()}


def _curves(
    extents: Mapping[str, float],
    results: Sequence[Result],
    y_label: str,
    x: XAxis,
    styles: Styles,
    look: FigureConfig,
) -> Figure:
    legend = {
        result.label: styles[result.label]
        for result in results
        if any(_is_visible(result, game, x, extent) for game, extent in extents.items())
    }
    if any(result.unfinished for result in results):
        legend["an unfinished run"] = {"color": "#777777", "linewidth": 0.6}

    figure, panels = _grid(len(extents), legend, look)
    width, height = size = figure.get_size_inches() / look.zoom
    room = panels[0].get_position().size * size / _TICK_INCHES
    bins = room.astype(int).clip(2, 4 if len(extents) > 2 else 6)
    for (game, extent), axes in zip(extents.items(), panels, strict=True):
        for result in results:
            if _is_visible(result, game, x, extent):
                _plot_result(axes, result, game, x, extent, styles[result.label])
        axes.set_xlim(0, 1.02 * extent)
        axes.set_title(games.title(game), y=1)  # a given height spares measuring each panel
        for axis, most in zip((axes.xaxis, axes.yaxis), bins, strict=True):
            axis.set_label_coords(0, 0)  # as does a given place for its empty labels
            axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(_compact)
    area = Bbox.union([axes.get_position() for axes in panels])
    figure.supxlabel(_X_LABELS[x], x=area.intervalx.mean(), y=0.08 / height)
    figure.supylabel(y_label, x=0.08 / width, y=area.intervaly.mean())
    return figure


def _is_visible(result: Result, game: str, x: XAxis, extent: float) -> bool:
    if game in result.curves:
        return bool(getattr(result.curves[game], x)[0] <= extent)  # never, of unknown hours
    return game in (result.finals if result.is_published else result.unfinished)


def _plot_result(
    axes: Axes, result: Result, game: str, x: XAxis, extent: float, style: dict[str, Any]
) -> None:
    for curve in result.unfinished.get(game, []):
        marker = "." if len(curve.mean) == 1 else None
        axes.plot(getattr(curve, x), curve.mean, linewidth=0.6, alpha=0.8, marker=marker, **style)
    if game in result.curves:
        curve = result.curves[game]
        along = getattr(curve, x)
        # A published curve stops at the edge, or its later scores would set the scale.
        points = np.unique(along.clip(max=extent))
        mean = np.interp(points, along, curve.mean)
        axes.plot(points, mean, marker="o" if len(points) == 1 else None, markersize=3, **style)
        if curve.std is not None:
            std = np.interp(points, along, curve.std)
            axes.fill_between(points, mean - std, mean + std, color=style["color"], **_BAND)
    elif result.is_published:
        scores = result.finals[game]
        axes.axhline(scores.mean(), **style)
        if result.has_runs:
            band = scores.mean() + np.array([-1, 1]) * scores.std(ddof=1)
            axes.axhspan(*band, color=style["color"], **_BAND)


def _grid(count: int, legend: Styles, look: FigureConfig) -> tuple[Figure, list[Axes]]:
    """Panels under a legend, placed in inches: a layout engine takes seconds over 57 of them."""
    least_width, least_height = _LEAST_CELL_INCHES
    columns = count if count <= 3 else min(math.ceil(math.sqrt(count)), _MOST_COLUMNS)
    width = _width(look, 0.4 + (max(7.6, 1.95 * columns) if count > 1 else 4.6))
    columns = min(columns, int((width - 0.4) / least_width))
    rows = math.ceil(count / columns)
    cell_width = (width - 0.4) / columns
    labels, across, legend_height = _legend_above(legend, width)
    margins = 0.45 + legend_height
    natural = cell_width * (0.78 if count > 1 else 3 / 4.6)
    height = _height(look, margins + rows * natural, margins + rows * least_height)
    cell_height = (height - margins) / rows

    figure = _figure(look, width, height)
    handles = [Line2D([], [], **style) for style in legend.values()]
    figure.legend(handles, labels, loc="upper center", ncols=across, handlelength=2.4)
    panels = []
    for index in range(count):
        row, column = divmod(index, columns)
        left, bottom = 0.72 + column * cell_width, 0.5 + (rows - 1 - row) * cell_height
        size = (cell_width - 0.55) / width, (cell_height - 0.5) / height
        panels.append(figure.add_axes((left / width, bottom / height, *size)))
    return figure, panels


def _legend_above(names: Iterable[str], width: float) -> tuple[list[str], int, float]:
    """Its labels, its number of columns and its height."""
    labels = [_wrap(name, int(width / _LETTER_INCHES) - 10) for name in names]
    lines = [line for label in labels for line in label.splitlines()]
    across = max(1, int(width / (0.65 + _LETTER_INCHES * max(map(len, lines)))))
    return labels, across, math.ceil(len(lines) / across) * _LINE_INCHES


def _aggregates(
    comparison: Comparison, axis_label: str, styles: Styles, look: FigureConfig
) -> Figure:
    width = _width(look, 9)
    labels = _row_labels(comparison.aggregates, width)
    room = width - _LETTER_INCHES * max(len(line) for each in labels for line in each.splitlines())
    columns = next((count for count in (4, 2) if room / count >= 1.1), 1)  # or titles would meet
    rows = len(METRICS) // columns
    figure = _figure(look, width, 0.45 + rows * (0.5 + _rows_inches(labels)), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, gridspec_kw={"wspace": 0.08}).flat
    bins = np.clip(int(room / columns / 0.4), 2, 4)
    for metric, axes in zip(METRICS, panels, strict=True):
        for row, (label, estimates) in enumerate(comparison.aggregates.items()):
            if metric in estimates:
                _plot_estimate(axes, row, estimates[metric], styles[label]["color"])
        _label_rows(axes, labels)
        axes.set_title(metric)
        axes.margins(x=0.12)
        axes.xaxis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(_percent)
    figure.supxlabel(axis_label, size=look.font_size_points, wrap=True)
    return figure


def _iqm_curves(comparison: Comparison, study: Study, styles: Styles) -> Figure:
    x = study.config.x
    figure, axes = _with_a_legend(comparison.iqm_curves, styles, study.config.figure)
    for label, curve in comparison.iqm_curves.items():
        marker = "o" if len(curve.estimates) == 1 else None
        _plot_band(axes, getattr(curve, x), curve.estimates, styles[label] | {"marker": marker})
    games_count = words.count(len(comparison.games), "game")
    y_label = (
        f"IQM of the {study.scale.title.lower()}\n{study.config.scores} score, on {games_count}"
    )
    axes.set(xlabel=_X_LABELS[x], ylabel=y_label, xlim=(0, None))
    axes.xaxis.set_major_formatter(_compact)
    axes.yaxis.set_major_formatter(_percent)
    return figure


def _with_a_legend(
    names: Collection[str], styles: Styles, look: FigureConfig
) -> tuple[Figure, Axes]:
    width, least = _width(look, 7), 2.1  # the plot is as high as the label of its y axis is long
    labels, across, legend_height = _legend_above(names, width)
    height = _height(look, legend_height + max(least, min(3, width / 2)), legend_height + least)
    figure = _figure(look, width, height, layout="constrained")
    handles = [Line2D([], [], **styles[name]) for name in names]
    figure.legend(handles, labels, loc="outside upper center", ncols=across)
    axes = figure.subplots()
    axes.xaxis.label.set_wrap(True)
    return figure, axes


def _plot_band(
    axes: Axes, along: Floats, estimates: Sequence[Estimate], style: dict[str, Any]
) -> None:
    value, low, high = np.array([astuple(each) for each in estimates], float).T
    axes.plot(along, value, **style)
    axes.fill_between(along, low, high, color=style["color"], **_BAND)


def _profiles(
    comparison: Comparison, axis_label: str, styles: Styles, look: FigureConfig
) -> Figure:
    thresholds = comparison.thresholds
    figure, axes = _with_a_legend(comparison.profiles, styles, look)
    for label, shares in comparison.profiles.items():
        _plot_band(axes, thresholds, shares, styles[label])
    axes.axvline(1, color="#777777", linewidth=0.6, linestyle=":")
    axes.set(xlabel=axis_label, ylabel="Share of runs above that score", ylim=(-0.02, 1.02))
    axes.set_xlim(thresholds[0], thresholds[-1])
    axes.xaxis.set_major_formatter(_percent)
    axes.yaxis.set_major_formatter(_percent)
    return figure


def _improvements(comparison: Comparison, basis: str, styles: Styles, look: FigureConfig) -> Figure:
    pairs = comparison.improvements
    if len(pairs) > _MOST_PAIRS:
        best = max(comparison.profiles, key=lambda name: comparison.aggregates[name]["IQM"].value)
        pairs = [pair for pair in pairs if best in (pair.x, pair.y)]
    width = _width(look, 8)
    xs = _row_labels((pair.x for pair in pairs), width)
    ys = _row_labels((pair.y for pair in pairs), width)
    height = 0.95 + max(_rows_inches(xs), _rows_inches(ys))
    figure = _figure(look, width, height, layout="constrained")
    axes = figure.subplots()
    for row, pair in enumerate(pairs):
        _plot_estimate(axes, row, pair.probability, styles[pair.x]["color"])
    axes.axvline(0.5, color="#777777", linewidth=0.8, linestyle="--")
    axes.set_xlabel(f"Probability that a run of X beats a run of Y\n({basis})", wrap=True)
    axes.set(xlim=(-0.02, 1.02), xticks=np.linspace(0, 1, 6 if width >= 4.5 else 3))
    axes.xaxis.set_major_formatter("{x:.1f}")
    _label_rows(axes, xs)
    _label_rows(axes.twinx(), ys)
    axes.text(-0.02, 1, "X", transform=axes.transAxes, weight="bold", ha="right", va="bottom")
    axes.text(1.02, 1, "Y", transform=axes.transAxes, weight="bold", ha="left", va="bottom")
    return figure


def _plot_estimate(axes: Axes, row: int, estimate: Estimate, color: str) -> None:
    if estimate.low is None:
        axes.plot(estimate.value, row, "o", color=color, markersize=5)
    else:
        span = np.array([estimate.low, estimate.high])
        axes.fill_between(span, row - 0.28, row + 0.28, color=color, alpha=0.6, linewidth=0)
        axes.vlines(estimate.value, row - 0.28, row + 0.28, color="black", linewidth=1.2)


def _label_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    axes.spines["left"].set_visible(False)


def _row_labels(names: Iterable[str], width: float) -> list[str]:
    """They take less than a third of the figure's width."""
    return [_wrap(name, min(_LABEL_LETTERS, int(0.31 * width / _LETTER_INCHES))) for name in names]


def _rows_inches(labels: Sequence[str]) -> float:
    return len(labels) * (0.14 + _LINE_INCHES * max(len(label.splitlines()) for label in labels))


def _compact(value: float, _position: float) -> str:
    return words.compact(round(value, 9))


def _percent(fraction: float, _position: float) -> str:
    return f"{round(100 * fraction, 9):zg}%"


def _wrap(label: str, letters: int) -> str:
    # An override that is too long for a line breaks after its key, and not just anywhere.
    label = re.sub(rf"(?<!\S)(?=\S{{{letters + 1}}})\S{{1,{letters - 1}}}=", r"\g<0> ", label)
    return textwrap.fill(label, letters, break_on_hyphens=False)
