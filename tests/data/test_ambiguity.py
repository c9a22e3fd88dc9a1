"""Files whose values could be misread without a word."""

import numpy as np
import pytest

import brazier as bz


@pytest.fixture
def read(tmp_path):
    pytest.importorskip("clevercsv", reason="the `data` extra is not installed")

    def read(text, **options):
        (tmp_path / "table.csv").write_text(text)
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


@pytest.mark.parametrize("extension", ["png", "tif", "pgm"])
def test_sixteen_bit_grey_is_scaled(tmp_path, extension):
    image = pytest.importorskip("PIL.Image", reason="the `vision` extra is not installed")
    (tmp_path / "class").mkdir()
    image.fromarray(np.array([[0, 0x4000, 0xFFFF]], np.uint16)).save(tmp_path / "class" / f"ramp.{extension}")
    assert np.asarray(bz.vision.datasets.ImageFolder(tmp_path)[0][0])[0, :, 0].tolist() == [0, 64, 255]
