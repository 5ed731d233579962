"""Tables for people. Users' text is never read as markup."""

from rich import box
from rich.console import Console
from rich.table import Column, Table


def plain_console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 160
    return console


def table_of(first: str, *others: str) -> Table:
    return Table(first, *(Column(title, justify="right") for title in others), box=box.SIMPLE_HEAD)
