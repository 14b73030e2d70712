"""A table of text and numbers, written as plain text, HTML, Markdown or LaTeX."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple, TypeAlias

from .. import _display as display

_HUGE = 1e7  # from which a power of ten is easier to read


class Number(NamedTuple):
    """Unlike text, it gets a true minus sign and a power of ten in LaTeX."""

    text: str
    stars: int = 0


Cell: TypeAlias = str | Number
Block: TypeAlias = Sequence[Sequence[Cell]]


class Table(NamedTuple):
    header: Sequence[str]
    blocks: Sequence[Block]  # with a rule before each
    notes: Sequence[str]
    star_levels: Sequence[float]  # the p values under which a number has one star, two and so on

    def cells(self, write: Callable[[Cell], str]) -> list[list[list[str]]]:
        """The header, as a block of one row, and then the other blocks that have rows."""
        blocks: list[Block] = [[self.header], *filter(None, self.blocks)]
        return [[list(map(write, row)) for row in block] for block in blocks]

    def all_notes(self, write: Callable[[Cell], str], legend: str = "{} p < {:g}") -> list[str]:
        levels = enumerate(self.star_levels, start=1)
        stars = ", ".join(legend.format(write(Number("", count)), p) for count, p in levels)
        return [*map(write, self.notes), *filter(None, [stars])]


def _rounded(value: float, digits: int, by_decimals: bool) -> str:
    if not math.isfinite(value):
        return str(value).replace("nan", "NaN")
    if abs(value) >= _HUGE:
        return f"{value:.{max(digits, 2)}e}"
    if by_decimals or not value:
        return f"{round(value, digits) + 0.0:.{digits}f}"  # the sum turns -0 into 0
    return f"{value:#.{min(max(digits, 2), 3)}g}"


def rounded(estimate: float, error: float, digits: int) -> tuple[str, str]:
    """With so many decimals, or with significant digits where those would hide a number.

    An estimate that is nothing beside its error may show as zero.
    """
    last_place = 10.0**-digits
    size = abs(estimate) if math.isnan(error) else max(abs(estimate), error)
    is_visible = size >= max(last_place, min(10 * last_place, 0.01))
    return (
        _rounded(estimate, digits, is_visible),
        _rounded(error, digits, is_visible and error >= last_place),
    )


def _plain(cell: Cell) -> str:
    return cell.text + "*" * cell.stars if isinstance(cell, Number) else display.printable(cell)


def to_text(table: Table) -> str:
    blocks = table.cells(_plain)
    lines = display.aligned([row for block in blocks for row in block])
    rule = "-" * max(map(len, lines))
    end = 0
    for block in blocks[:-1]:
        end += len(block) + 1
        lines.insert(end - 1, rule)
    return "\n".join(lines + table.all_notes(_plain))


def to_html(table: Table) -> str:
    (header,), *bodies = table.cells(_plain)
    notes = "<br>".join(map(escape, table.all_notes(_plain)))
    return display.as_plain_html(f"{display.html_table(header, *bodies)}<p>{notes}</p>")


def _markdown(cell: Cell) -> str:
    # Besides Markdown's own marks, $ starts mathematics, and ^ and @ mean something to Pandoc.
    return re.sub(r"[\\`*_\[\]<>|~&$^@]", r"\\\g<0>", _plain(cell))


def to_markdown(table: Table) -> str:
    rows = [row for block in table.cells(_markdown) for row in block]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    first, *others = widths
    rows.insert(1, [":".ljust(first, "-"), *(f":{'-' * (width - 2)}:" for width in others)])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    notes = " ".join(table.all_notes(_markdown))
    return "\n".join([*lines, "", notes]).rstrip() + "\n"


def _greek() -> dict[str, str]:
    """pdfLaTeX has these only in mathematics, and the capitals that look Latin not at all."""
    small = "αβγδεζηθικλμνξπρστυφχψω"
    commands = {}
    for letter in small + "ΓΔΘΛΞΠΣΥΦΨΩ":
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        commands[letter] = f"$\\{name.lower() if letter in small else name.title()}$"
    return commands | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))


_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | _greek()
    | {mark: f"$^{n}$" for n, mark in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {mark: f"$_{n}$" for n, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",  # which the default font would turn into a closing quote
        "`": r"\`{}",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{MINUS SIGN}": "$-$",
        "\N{MICRO SIGN}": r"$\mu$",
        "ς": r"$\varsigma$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≠": r"$\neq$",
        "≈": r"$\approx$",
        "√": r"$\surd$",
        "∞": r"$\infty$",
    }
)


def _latex(cell: Cell) -> str:
    if isinstance(cell, Number):
        text = re.sub(r"e\+?(-?)0*(\d+)", r"$\\times10^{\1\2}$", cell.text)
        text = re.sub("^-", "$-$", text)
        return text + (f"$^{{{'*' * cell.stars}}}$" if cell.stars else "")
    text = re.sub("-(?=-)", "-{}", display.printable(cell).translate(_LATEX))  # -- is a dash
    # A line break or a rule would take these as its own option.
    return "{}" + text if text.lstrip().startswith(("[", "*")) else text


def to_latex(table: Table, caption: str | None, label: str | None) -> str:
    if label is not None and caption is None:
        raise ValueError("label needs caption=, which gives the table the number to refer to.")
    if label is not None and not re.fullmatch(r"[\w:./+ -]+", label, re.ASCII):
        raise ValueError(
            f"label must be a key for \\ref, of letters, digits and _ : . / + -; got {label!r}."
        )
    width = len(table.header)
    lines = [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}"]
    for number, block in enumerate(table.cells(_latex)):
        lines.append(r"\midrule" if number else r"\toprule")
        lines += [" & ".join(row) + r" \\" for row in block]
    lines.append(r"\bottomrule")
    for note in table.all_notes(_latex, "{}$p<{:g}$"):  # of no width, so as to stretch no column
        lines.append(rf"\multicolumn{{{width}}}{{l}}{{\rlap{{\footnotesize {note}}}}} \\")
    lines.append(r"\end{tabular}")
    if caption is not None:
        title = rf"\caption{{{_latex(' '.join(caption.split()))}}}"
        key = "" if label is None else rf"\label{{{label}}}"
        lines = [
            r"\begin{table}[htbp]",
            r"\centering",
            title + key,
            r"\smallskip",
            *lines,
            r"\end{table}",
        ]
    return "\n".join([r"% Needs \usepackage{booktabs}", *lines, ""])
