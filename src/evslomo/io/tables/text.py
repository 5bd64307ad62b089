"""Tables of numbers in text, as people and spreadsheets save them."""

import csv
import re
from decimal import Decimal

COMMENT_MARKS = "#%/"
SPREADSHEET_ERROR = r"#(N/A|DIV/0!|[A-Z]+[!?])"  # A bad cell, though it starts like a comment.
_NUMBER = re.compile(r"[-+]?(\d+\.?|\d*[.,]\d+)([eE][-+]?\d{1,3})?", re.ASCII)


def separator(line: str) -> str:
    """A comma separates only where nothing else does; otherwise it is a decimal mark."""
    words = line.split()
    if " " in line and re.match(r" *[-+.\d]", line) and all(map(_is_value, words)):
        return " "
    bare = re.sub(r'"[^"]*"', "", line.partition(" #")[0])
    return next((mark for mark in ";\t|," if mark in bare), " ")


def _is_value(word: str) -> bool:
    return word.isalpha() or number(word) is not None


def cells(line: str) -> list[str]:
    """The cells of a line, without quotes, padding, a closing comment or empty last cells."""
    line = line.partition(" #")[0].strip("\r\n ")
    line, mark = line[:4096], separator(line[:4096])
    line = line.replace("\t", " ") if mark == " " else line
    row = next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
    while row and not row[-1].strip():
        row.pop()
    return [cell.strip() for cell in row]


def number(cell: str) -> Decimal | None:
    return Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def is_comment(line: str) -> bool:
    return line.lstrip()[:1] in COMMENT_MARKS and not re.match(SPREADSHEET_ERROR, line)


def header_cells(line: str) -> list[str]:
    """The names in a header, which may be a comment. "t [s] x y" has three."""
    return cells(re.sub(r" +(?=[(\[])", "", line.lstrip(COMMENT_MARKS + " ")))
