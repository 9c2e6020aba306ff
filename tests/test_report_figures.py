"""The size, font and smoothing of a report's figures, and the units of its tables."""

import re
from itertools import combinations, product

import matplotlib as mpl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from dqn.errors import UserError
from dqn.reporting import figures
from dqn.reporting.build import build_report
from dqn.reporting.latex import latex_tables
from dqn.reporting.tables import tabulate
from tests.support.reports import make_run, settings, study

EPISODES = [(250, 0), (500, 2), (750, 4), (1000, 10)]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for game, double, seed in product(["pong", "boxing"], [False, True], [0, 1]):
        score = 5 + seed + 3 * double
        path, changes = root / f"{game}{double}{seed}", {"agent.double": double}
        make_run(path, (0, score), EPISODES, changes=changes, game=game, seed=seed)
    return root


def plotted(runs, **look):
    found = study(runs, figure=look)
    with mpl.rc_context(figures.rc_params(found.config.figure)):
        return dict(figures.plot(found))


def test_a_size_is_met_and_the_figures_of_rows_keep_their_height(runs):
    sized = plotted(runs, width_inches=5.8, height_inches=4, font_size_points=10)
    assert [each.get_figwidth() for each in sized.values()] == pytest.approx([5.8] * 6)
    high = {name for name, each in sized.items() if each.get_figheight() == pytest.approx(4)}
    assert high == {"evaluation_curves", "training_curves", "iqm_curves", "profiles"}


def test_without_a_size_the_figures_grow_with_the_font(runs):
    usual, large = plotted(runs), plotted(runs, font_size_points=16)
    assert [each.get_figwidth() for each in usual.values()] == pytest.approx([8, 8, 9, 7, 7, 8])
    for name, figure in large.items():
        assert figure.get_size_inches() == pytest.approx(2 * usual[name].get_size_inches())
    curves = large["training_curves"]
    assert curves.legends[0].texts[0].get_fontsize() == 16
    assert curves.axes[0].title.get_fontsize() == 18


def test_at_the_least_width_no_text_is_cut_off_and_no_panels_meet(runs):
    for name, figure in plotted(runs, width_inches=2.5).items():
        with mpl.rc_context(figures.rc_params(settings(runs).figure)):
            FigureCanvasAgg(figure).draw()
            content = figure.get_tightbbox()
        assert all(figure.bbox_inches.padded(0.01).contains(*xy) for xy in content.corners()), name
        titles = [axes.title.get_window_extent() for axes in figure.axes if axes.get_title()]
        assert not any(a.overlaps(b) for a, b in combinations(titles, 2)), name


def test_the_files_have_the_size_and_font_and_the_page_agrees_with_the_latex(runs, tmp_path):
    look = {"width_inches": 5, "font": "STIXGeneral"}
    with mpl.rc_context({"savefig.bbox": "tight"}):
        build_report(settings(runs, out=tmp_path, figure=look, smoothing_frames=3000))
    pdfs = [path.read_bytes() for path in tmp_path.glob("figures/*.pdf")]
    assert len(pdfs) == 6
    for pdf in pdfs:
        assert b"/MediaBox [ 0 0 360 " in pdf
        assert set(re.findall(rb"/BaseFont /\w+\+(\w+)", pdf)) == {b"STIXGeneral"}

    page = " ".join(re.sub("<[^>]*>", " ", (tmp_path / "index.html").read_text()).split())
    assert "averaged over the last 3,000 frames" in page
    latex = "".join(path.read_text() for path in tmp_path.glob("tables/*.tex"))
    cells = re.findall(r"& +(\S+ \[.*?\])", latex.replace("\\%", "%"))
    assert len(cells) == 2 * 4 + 2 * 2
    assert [cell for cell in cells if cell not in page] == []


@pytest.mark.parametrize(("frames", "last"), [(None, 10), (0, 10), (2000, 7), (10**6, 4)])
def test_smoothing_is_a_mean_over_the_episodes_of_its_window(tmp_path, frames, last):
    make_run(tmp_path / "finished", games=EPISODES)
    make_run(tmp_path / "running", games=EPISODES, seed=7, summary={"status": "running"})
    found = study(tmp_path, smoothing_frames=frames)
    figure = next(each for name, each in figures.plot(found) if name == "training_curves")
    assert [line.get_ydata()[-1] for line in figure.axes[0].lines] == [last, last]
    row = tabulate(found)["curves"][-1]
    assert (row["mean"], row["smoothing_frames"]) == (last, frames)


def test_smoothing_changes_no_score_or_statistic(runs):
    usual, smooth = (study(runs, scores="training", smoothing_frames=n) for n in (None, 4000))
    before, after = tabulate(usual), tabulate(smooth)
    assert all(before.values())
    assert [name for name in before if before[name] != after[name]] == ["curves"]
    assert latex_tables(usual) == latex_tables(smooth)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"figure": {"font": "DejaVu Serf"}}, "font=DejaVu Serf: .*no such font.*DejaVu Serif"),
        ({"figure": {"width_inches": 0}}, "width_inches=0: give a length above 0"),
        ({"figure": {"height_inches": -1}}, "height_inches=-1: give a length above 0"),
        ({"figure": {"width_inches": 418}}, "width_inches=418: .*72.27 pt"),
        ({"figure": {"width_inches": 3, "font_size_points": 16}}, "=3: .*at least 5,"),
        ({"figure": {"font_size_points": 0}}, "font_size_points=0: give a size from 4 to 36"),
        ({"smoothing_frames": -1}, "smoothing_frames=-1: should be greater"),
        ({"smoothing_frames": 0.9}, "smoothing_frames=0.9: should be a valid integer"),
    ],
)
def test_a_bad_value_is_refused_before_any_run_is_read(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        build_report(settings(tmp_path / "absent", out=tmp_path / "report", **changes))


def test_a_label_too_long_for_a_narrow_figure_breaks_after_its_key(runs):
    labels = plotted(runs, width_inches=3.25)["aggregates"].axes[0].get_yticklabels()
    assert [each.get_text() for each in labels] == ["agent.double=\nfalse", "agent.double=\ntrue"]


def test_a_height_too_small_for_the_rows_names_one_that_is_enough(runs):
    with pytest.raises(UserError, match=r"height_inches=1: .*at least 2\.49,"):
        plotted(runs, width_inches=2.5, height_inches=1)
    assert plotted(runs, width_inches=2.5, height_inches=2.49)["profiles"].get_figheight() == 2.49
