"""CSV and JSON Lines files as people save them."""

import json
import math

import pytest

import brazier as bz
from brazier.data import DataLoader, InMemoryDataset

for library in ("chardet", "clevercsv", "dateutil"):
    pytest.importorskip(library, reason=f"reading tables needs {library}")

CLEAN = "city,price,rooms,sold,day\nKöln,1234.5,3,true,2024-01-31\nSão Paulo €,2,4,false,2024-02-01\n"
ROWS = [
    {"city": "Köln", "price": 1234.5, "rooms": 3, "sold": True, "day": "2024-01-31"},
    {"city": "São Paulo €", "price": 2.0, "rooms": 4, "sold": False, "day": "2024-02-01"},
]
SEMICOLONS = CLEAN.replace(",", ";")
JSON = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def dated(text, first, second):
    return text.replace("2024-01-31", first).replace("2024-02-01", second)


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", reader=InMemoryDataset.from_csv, **options):
        (tmp_path / "table.txt").write_bytes(text.encode(saved_as))
        return list(reader(tmp_path / "table.txt", **options))

    return read


@pytest.fixture
def read_json(read):
    return lambda *arguments, **options: read(*arguments, reader=InMemoryDataset.from_json_rows, **options)


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"'),
    "German thousands": SEMICOLONS.replace("1234.5", "1.234,50"),
    "English thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title": "House prices\n" + CLEAN,
    "padded title": "Prices, 2024;;;;\n;;;;\n" + SEMICOLONS.replace(".", ","),
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "dotted dates": dated(CLEAN, "31.01.2024", "1.2.2024"),
    "American dates": dated(CLEAN, "1/31/24", "2/1/24"),
    "British dates": dated(CLEAN, "31/01/2024", "01/02/2024"),
    "named months": dated(CLEAN, '"Jan 31, 2024"', "01-FEB-2024"),
    "year first": dated(CLEAN, "2024/01/31", "2024/2/1"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_saved_csv_file_gives_the_clean_rows(read, text):
    assert repr(read(text)) == repr(ROWS)  # `==` would take 2 for 2.0.


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(read, read_json, encoding):
    assert read(CLEAN, encoding) == read_json(JSON, encoding) == ROWS


def test_names_match_in_any_letter_case(read):
    text = CLEAN.replace("city,price", "City, PRICE ")
    assert read(text)[0]["price"] == 1234.5
    assert read(text, columns=list(ROWS[0])) == ROWS
    with pytest.raises(KeyError, match=r"table.txt has no column 'cost'.*PRICE"):
        read(text, columns=["cost"])


@pytest.mark.parametrize(
    ("text", "cause", "options", "first"),
    [
        ("a;b\n1,234;x\n", "line 2.*thousands separator", {"decimal": ","}, {"a": 1.234, "b": "x"}),
        ("a;b\n1,234;x\n", "decimal=", {"decimal": "."}, {"a": 1234, "b": "x"}),
        ("a\n01/02/2024\n", "day or with the month", {"day_first": True}, {"a": "2024-02-01"}),
        ("a\n01/02/2024\n", "day_first=", {"day_first": False}, {"a": "2024-01-02"}),
        ("a\n13/02/2024\n02/13/2024\n", "line 3", {"types": {"a": str}}, {"a": "13/02/2024"}),
        ("a,b\n1.5,x\n?,y\n2,z\n", r"line 3: '\?'.*missing=", {"missing": ["?"]}, {"a": 1.5, "b": "x"}),
        ("a;b\n1.5;x\n2,5;y\n", "decimal mark", {"types": {"A": str}}, {"a": "1.5", "b": "x"}),
        ("Sales, all\na,b\n1,2\n", "skip_rows=1", {"skip_rows": 1}, {"a": 1, "b": 2}),
        ("Sales, all\na,b,c\n1,2,3\n", "title.*skip_rows", {"skip_rows": 1}, {"a": 1, "b": 2, "c": 3}),
        ("5.1,setosa\n4.9,setosa\n", "names=", {"names": ["x", "y"]}, {"x": 5.1, "y": "setosa"}),
        ("2023,2024\n1,2\n", "skip_rows=0", {"skip_rows": 0}, {"2023": 1, "2024": 2}),
        ("a\n1,5\n2,5\n", "decimal commas", {"delimiter": ";"}, {"a": 1.5}),
        ("a\n1\n2\n2,5\n", "decimal comma", {"delimiter": ";"}, {"a": 1.0}),
        ('a\tb\n"so\t1\nno\t2\n', "line 2.*quote=None", {"quote": None}, {"a": '"so', "b": 1}),
        ("a,a\nx,y\n", "2 columns named 'a'", {"names": ["a", "b"], "skip_rows": 1}, {"a": "x", "b": "y"}),
    ],
)
def test_an_ambiguous_file_names_the_cause_and_an_argument_settles_it(read, text, cause, options, first):
    with pytest.raises(ValueError, match=f"table.txt.*{cause}"):
        read(text)
    assert repr(read(text, **options)[0]) == repr(first)


def test_one_column_settles_the_decimal_mark_of_another(read):
    assert read("a;b;c\n1,234;0,5;1.234\n") == [{"a": 1.234, "b": 0.5, "c": 1234}]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("\n\n", {}, "has no rows"),
        ("a,b\n1,2\n3\n", {}, "line 3: the row has 1 cells"),
        ("a,b\n1.5,2\n", {"types": {"a": int}}, "not a whole number"),
        ("a,b\nx,2\n", {"types": {"a": float}}, "not a number"),
        ("a,b\nx,2\n", {"types": {"a": bool}}, "neither true nor false"),
        ("a\n2024-01-01\n2024-02-30\n", {}, "line 3.*not a date"),
        (CLEAN, {"encoding": "ascii"}, "not ascii text"),
        ("PK\x03\x04" + "\0\1\2\3\4\0\0" * 50, {}, "workbook"),
    ],
)
def test_a_faulty_file_is_named(read, text, options, cause):
    with pytest.raises(ValueError, match=f"table.txt.*{cause}"):
        read(text, **options)


def test_text_stays_as_it_is(read):
    cells = ['a, "b"\r\nc', "x" * 140_000, "NA", "1.2.10", "10-ABC-24", "12345678901234567890123", "Да"]
    text = "a,b,c,d,e,f,g\n" + ",".join('"' + cell.replace('"', '""') + '"' for cell in cells)
    [row] = read(text, "cp1251", encoding="cp1251", delimiter=",", missing=())
    assert list(row.values()) == cells


def test_rows_with_gaps_and_times_make_a_batch(read):
    rows = read(",n,word,at\n0,1,x,2024-01-31 10:00\n1,,,1/31/2024 1:30 PM\n2,N/A,NA,\n")
    [batch] = DataLoader(rows, batch_size=3)
    assert batch["column_0"].dtype is bz.int64 and batch["N"].isnan().tolist() == [False, True, True]
    assert batch["word"] == ["x", "", "NA"]
    assert batch["at"] == ["2024-01-31T10:00:00", "2024-01-31T13:30:00", ""]


def test_changing_a_row_leaves_the_data_set_alone():
    dataset = InMemoryDataset([{"x": 1}])
    assert dataset[0].pop("x") == dataset[-1]["x"] == 1


@pytest.mark.parametrize(
    "text",
    [
        "\r\n" + JSON.replace("\n", "\r\n\r\n"),
        JSON.replace("2.0", "2"),
        JSON.replace("1234.5", '"1234,5"').replace("2.0", "2"),
        JSON.replace("1234.5", '"1234,5"').replace("2.0", '"2,0"'),
        JSON.replace('"rooms": 4', '"Rooms": "4"').replace("false", '"FALSE"'),
        dated(JSON, "31.01.2024", "Feb 1, 2024"),
    ],
)
def test_a_saved_json_file_gives_the_clean_rows(read_json, text):
    assert repr(read_json(text)) == repr(ROWS)


def test_json_keeps_its_own_types_and_fills_gaps(read_json):
    first, second = read_json('{"id": "007", "v": [1, 2], "t": "a\u2028b", "n": 1}\n{"id": "8", "v": [3], "t": null}')
    assert first == {"id": "007", "v": [1, 2], "t": "a\u2028b", "n": 1.0}
    assert second["t"] == "" and math.isnan(second["n"])


def test_json_faults_name_the_line(read_json):
    with pytest.raises(ValueError, match=r"table.txt, line 1.*skip_rows=1"):
        read_json("Prices\n" + JSON)
    assert read_json("Prices\n" + JSON, skip_rows=1) == ROWS
    with pytest.raises(ValueError, match=r"line 3.*decimal points"):
        read_json(JSON + '{"price": 1,5}')
    with pytest.raises(ValueError, match="no array"):
        read_json(json.dumps(ROWS))
