"""From the settings to a finished report."""

from dqn.reporting import figures, output, page, tables, words
from dqn.reporting.latex import latex_tables
from dqn.reporting.notices import notices
from dqn.reporting.settings import ReportConfig
from dqn.reporting.study import study_runs


def build_report(config: ReportConfig) -> None:
    output.check(config.out)
    figures.check_font(config.figure.font)
    study = study_runs(config)
    rows, remarks = tables.tabulate(study), notices(study)
    print(
        f"Found {words.count(len(rows['runs']), 'run')} of {words.count(len(study.games), 'game')} "
        f"in {words.count(len(study.groups), 'group')}."
    )
    for remark in remarks:
        print(f"Note: {remark.title}. {remark.text}", *remark.details, sep="\n  ", flush=True)

    images = figures.draw(study)
    texts = {f"tables/{name}.csv": tables.to_csv(table) for name, table in rows.items() if table}
    texts |= {f"tables/{name}.tex": table for name, table in latex_tables(study).items()}
    texts[output.PAGE] = page.render(study, remarks, rows, images, list(texts))
    # A folder's name need not be valid UTF-8.
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for name, image in images.items():
        files |= {f"figures/{name}.png": image.png, f"figures/{name}.pdf": image.pdf}
    output.write(config.out, files)
    print(f"Wrote {config.out / output.PAGE}")
