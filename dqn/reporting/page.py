"""`index.html`: one file, with the figures inside it and nothing to fetch."""

import base64
from collections.abc import Mapping, Sequence

import jinja2

from dqn import __version__, baselines
from dqn.config import games
from dqn.config.validation import as_override
from dqn.reporting import figures, words
from dqn.reporting.comparisons import METRICS
from dqn.reporting.estimates import RESAMPLES
from dqn.reporting.labels import differing_keys
from dqn.reporting.notices import Notice
from dqn.reporting.study import Study
from dqn.reporting.tables import Row


def render(
    study: Study,
    notices: Sequence[Notice],
    tables: Mapping[str, list[Row]],
    images: Mapping[str, figures.Image],
    table_files: Sequence[str],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dqn.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "chance": "{:.2f}".format,
        "compact": words.compact,
        "counted": words.count,
        "game": games.title,
        "percent": words.percent,
        "score": words.score,
        "setting": lambda value: as_override("", value).removeprefix("="),
    }
    settings = [group.settings for group in study.groups]
    return environment.get_template("page.html").render(
        study=study,
        notices=notices,
        tables=tables,
        images=images,
        table_files=table_files,
        metric_figures={name: figures.metric_name(study, name) for name in study.metrics},
        finals={(row["game"], row["group"]): row for row in tables["final_scores"]},
        differing=differing_keys(settings) if settings else [],
        styles=figures.line_styles(study),
        numbered=figures.numbered,
        metrics=METRICS,
        resamples=RESAMPLES,
        table_names=baselines.TABLE_NAMES,
        version=__version__,
    )
