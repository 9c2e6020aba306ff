"""Numbers in a run's tables, as spreadsheets of any country write them."""

import numpy as np
import pytest

from dqn.errors import UserError
from dqn.storage.tables import read_columns, read_metrics, salvage_columns

COLUMNS = ["step", "score"]


@pytest.fixture
def read(tmp_path):
    def read_text(text, is_closed=True):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_columns(tmp_path / "table.csv", COLUMNS, is_closed)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "step;score\n16;21,5\n1.168;1.234\n",
        "step;score\n16;21,5\n1 168;1\u00a0234,00\n",
        "step;score\n16;21.5\n1'168;1'234\n",
        "step;score\n16;21.5\n1,168;1,234\n",
        "step;score;seconds\n16;2,15E+01;0,5\n1.168;1.234,0;1.000\n",
        'step,score\n16,21.5\n"1,168","1,234.0"\n',
        'step,score\n16,"21,5"\n1.168,1234\n',
        "step,score\n16.000,21.500\n1168.000,1234.000\n",
    ],
)
def test_the_other_cells_tell_a_decimal_mark_from_a_thousands_separator(read, text):
    np.testing.assert_array_equal(read(text), [[16, 1168], [21.5, 1234]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step;score\n1.168;21\n", "line 2, column step: 1.168 is ambiguous"),
        ("step;score\n1.000;21.5\n", "line 2, column step: 1.000 is ambiguous"),
        ("step;score\n16;1,168\n", "line 2, column score: 1,168 is ambiguous"),
        ("step;score\n8;0,5\n9;0.5\n16;1.168\n", "line 4, column score: 1.168 is ambiguous"),
        ("step,score\n1.168,21\n", "line 2, column step: 1.168 is not a whole number"),
        ("step,score\n16,1\n1,168,21\n", "line 3 has more cells than the header"),
        ("Title\n\nstep,score\n8,1\n\n16,#DIV/0!\n", "line 6, column score: '#DIV/0!' is not a"),
        ("step,score\n#REF!,1\n16,2\n", "line 2, column step: '#REF!' is not a number"),
        ("step,score\n8,\n16,2\n", "line 2, column score: the cell is empty"),
        ("step,score\n8,1e999\n", "line 2, column score: '1e999' is not a number"),
    ],
)
def test_what_cannot_be_read_is_named_by_line_and_column(read, text, message):
    with pytest.raises(UserError, match=f"table.csv is damaged .{message}"):
        read(text)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_last_line_with_no_end_counts_only_once_the_table_is_closed(read, ending):
    text = ending.join(["step,score", "16,1", "32,2"])
    assert read(text).tolist() == [[16, 32], [1, 2]]
    assert read(text, is_closed=False).tolist() == [[16], [1]]


def test_every_metric_and_every_salvaged_row_goes_by_the_whole_files_decimal_mark(tmp_path):
    (tmp_path / "metrics.csv").write_text("step;name;value\n16;a;0,5\n1.168;b;1,250\n")
    assert read_metrics(tmp_path)["b"].tolist() == [[1168], [1.25]]
    salvaged = salvage_columns(b"step;score\n16;0,5\n32;#DIV/0!\n1.168;1,250\n", COLUMNS)
    assert salvaged.tolist() == [[16, 1168], [0.5, 1.25]]
