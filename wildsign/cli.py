"""The `wildsign` command. It names every package's commands, and none loads its libraries until it runs."""

import importlib
import logging
import os
import sqlite3
import sys

from typer import Typer

from wildsign.errors import WildsignError, printable

COMMANDS = {
    "demo": "wildsign.demo.commands",
    "calibrate": "calibration.commands",
    "evaluate": "calibration.commands",
    "teach": "calibration.commands",
    "upgrade": "calibration.commands",
    "classify": "edge.commands",
    "export": "edge.commands",
    "run": "edge.commands",
    "doctor": "edge.commands",
    "station": "station.commands",
    "report": "station.commands",
    "backup": "station.commands",
    "restore": "station.commands",
    "provision": "station.commands",
}
_EXTRAS = {
    "demo": "all",
    "calibrate": "train",
    "evaluate": "train",
    "upgrade": "train",
    "teach": "station",
    **dict.fromkeys(("station", "report", "backup", "restore", "provision"), "station"),
}
_OWN_LOGGERS = ("wildsign", "export", "edge", "calibration", "station")


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(record.message)


def build_app() -> Typer:
    app = Typer(
        help="Wildlife cameras that say which species came, or that they do not know it.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name, module in COMMANDS.items():
        app.command(name)(getattr(importlib.import_module(module), name))
    return app


def main() -> None:
    # OpenCV and FFmpeg quote camera URLs, passwords and all, in their own messages.
    os.environ.update(OPENCV_LOG_LEVEL="SILENT", OPENCV_FFMPEG_LOGLEVEL="-8", OPENCV_VIDEOIO_DEBUG="0")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # for file names that are not UTF-8
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler])
    for name in _OWN_LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)
    try:
        build_app()()
    except WildsignError as error:
        sys.exit(printable(str(error)))
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(sys.argv[1], "cpu")
        sys.exit(
            f"`wildsign {sys.argv[1]}` needs {error.name} here: in Wildsign's folder, run pip install '.[{extra}]'."
        )
    except OSError as error:
        sys.exit(f"{error}: check the path, its permissions and the free space.")
    except sqlite3.Error as error:
        sys.exit(f"The database failed ({error}): check the free space, or restore a backup.")
