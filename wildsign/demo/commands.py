"""The demo's command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEMO_ENCODER = "vit_small_patch14_dinov2.lvd142m"


def demo(
    photos: Annotated[
        Path | None, Argument(metavar="[PHOTOS]", help="Labelled photos. Without them it draws scenes.")
    ] = None,
    wait: Annotated[
        bool | None, Option(help="Keep the station open at the end.", show_default="only in a terminal")
    ] = None,
    listen: Annotated[str, Option(help="HOST:PORT for the station's pages. Port 0 picks a free one.")] = "127.0.0.1:0",
    encoder: Annotated[str, Option(help="As for `calibrate`.")] = DEMO_ENCODER,
) -> None:
    """Run the whole chain on this computer: calibrate, recognise, alert, receive."""
    import sys

    from calibration.commands import DEFAULT_DETECTOR
    from wildsign.demo.chain import run_demo

    run_demo(photos, encoder, DEFAULT_DETECTOR, listen, sys.stdin.isatty() if wait is None else wait)
