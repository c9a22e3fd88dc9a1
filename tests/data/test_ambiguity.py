"""Files whose values could be misread without a word."""

import gzip

import numpy as np
import pytest

import brazier as bz


@pytest.fixture
def read(tmp_path):
    pytest.importorskip("clevercsv", reason="the `data` extra is not installed")

    def read(text, **options):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return [row["a"] for row in bz.data.InMemoryDataset.from_csv(tmp_path / "table.csv", **options).items]

    return read


def test_a_column_that_is_not_chosen_still_shows_the_decimal_mark(read):
    assert read("a;b\n1.200;1,5\n2.500;2,5\n", columns=["a"]) == [1200, 2500]


def test_points_before_three_digits_are_ambiguous_among_semicolons_only(read):
    assert read("a,b\n1.200,x\n950,y\n") == read("a;b\n1.200;x\n950;y\n", decimal=".") == [1.2, 950]
    with pytest.raises(ValueError, match="decimal point or a thousands separator"):
        read("a;b\n1.200;x\n950;y\n")


def test_a_dated_title_is_not_taken_for_the_header(read):
    with pytest.raises(ValueError, match="title, pass `skip_rows=1`"):
        read("Exported,2024-01-31\na,city\nx,Oslo\n")


@pytest.mark.parametrize("last", ["Total,3", "GRAND TOTAL:,3", " sum ,3\n,"])
def test_a_row_of_totals_is_not_taken_for_data(read, last):
    text = f"name,a\nx,1\ny,2\n{last}\n"
    with pytest.raises(ValueError, match=r"line 4.*`skip_footer=1`"):
        read(text)
    assert (read(text, skip_footer=1), read(text, skip_footer=0)) == ([1, 2], [1, 2, 3])


@pytest.mark.parametrize(
    ("rows", "count"), [("x,1\nSubtotal,1\ny,2\nSubtotal,2\nTotal,3", 1), ("x,1\ny,2\nTotal,3\nSource: survey,", 2)]
)
def test_a_total_is_noticed_below_subtotals_and_above_a_note(read, rows, count):
    with pytest.raises(ValueError, match=rf"'Total'.*`skip_footer={count}`"):
        read(f"name,a\n{rows}\n")


def test_a_total_that_is_one_label_among_others_is_data(read):
    assert read("kind,a\ntotal,1\npart,2\ntotal,3\n") == [1, 2, 3]


@pytest.mark.parametrize("count", [-1, 3, 1.0])
def test_a_footer_must_be_a_count_of_rows(read, count):
    with pytest.raises(ValueError, match="from 0 to 2"):
        read("name,a\nx,1\ny,2\n", skip_footer=count)


def test_a_typeset_minus_and_apostrophe_are_read(read):
    assert read("a;b\n\u22121,5;x\n\u22122;x\n1\u2019234,5;x\n1e\u22122;x\n") == [-1.5, -2, 1234.5, 0.01]


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("1st Feb 2024", ""),
        ("February 1st, 2024", ""),
        ("Thursday, February 1, 2024", ""),
        ("01/Feb/2024", ""),
        ("1. 2. 2024", ""),
        ("Feb 1, 2024, 1:30\u202fPM", "T13:30:00"),
        ("2024-02-01 13:30:00 UTC", "T13:30:00+00:00"),
        ("2024-02-01 13:30:00+01", "T13:30:00+01:00"),
        ("Thu, 01 Feb 2024 13:30:00 -0500", "T13:30:00-05:00"),
    ],
)
def test_dates_as_people_and_databases_write_them(read, cell, time):
    assert read(f'a,b\n"{cell}",x\n') == [f"2024-02-01{time}"]


def test_a_short_year_in_front_is_not_taken_for_the_day(read):
    with pytest.raises(ValueError, match=r"line 2: '24-01-31'.*may start with the year"):
        read("a,b\n24-01-31,x\n24-02-15,y\n")
    assert read("a,b\n24-01-21,x\n24-01-22,y\n", day_first=True) == ["2021-01-24", "2022-01-24"]
    assert read("a,b\n31-01-24,x\n15-02-24,y\n") == ["2024-01-31", "2024-02-15"]


@pytest.mark.parametrize("again", ["a,b", "\ufeffa,b", '\ufeff"a","b"'])
def test_joined_files_lose_their_later_headers(read, again):
    assert read(f"a,b\nx,u\n{again}\na,v\n") == ["x", "a"]


def test_a_single_column_may_hold_its_own_name(read):
    assert read("a\nx\na\n") == ["x", "a"]


def test_columns_between_spaces_are_not_read_as_one_of_text(read):
    with pytest.raises(ValueError, match="pass `delimiter=' '`"):
        read("b    a\nx    2.5\ny   -1\n")
    assert read("b    a\nx    2.5\ny   -1\n", delimiter=" ") == [2.5, -1]
    assert read("a\nroom 1\nroom 2\n") == ["room 1", "room 2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html>\n<html>\n</html>\n", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 123\n", "a Git LFS pointer"),
        (gzip.compress(b"a,b\n1,2\n"), "compressed with gzip"),
        (b"PAR1\x15\x04\x15", "a Parquet table"),
        (b"a,b\n1,x\n2,y\0\n", "line 3: there is a NUL"),
    ],
    ids=["html", "lfs", "gzip", "parquet", "nul"],
)
def test_what_is_no_table_is_named(tmp_path, content, cause):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        bz.data.InMemoryDataset.from_csv(tmp_path / "table.csv", encoding="utf-8")


@pytest.mark.parametrize("extension", ["png", "tif", "pgm"])
def test_sixteen_bit_grey_is_scaled(tmp_path, extension):
    image = pytest.importorskip("PIL.Image", reason="the `vision` extra is not installed")
    (tmp_path / "class").mkdir()
    image.fromarray(np.array([[0, 0x4000, 0xFFFF]], np.uint16)).save(tmp_path / "class" / f"ramp.{extension}")
    assert np.asarray(bz.vision.datasets.ImageFolder(tmp_path)[0][0])[0, :, 0].tolist() == [0, 64, 255]
