"""Arguments and options that several commands take."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Backend(str, Enum):
    auto = "auto"
    tensorrt = "tensorrt"
    cpu = "cpu"


BundleArgument = Annotated[Path, Argument(metavar="BUNDLE", help="The folder that `calibrate` made.")]
PhotosArgument = Annotated[
    Path, Argument(metavar="PHOTOS", help="A folder, a CSV, COCO Camera Traps JSON or a Camtrap DP package.")
]
BackendOption = Annotated[Backend, Option(help="Where the model runs.")]
BoxesOption = Annotated[Path | None, Option(help="MegaDetector JSON with boxes for the photos.")]
ConfigOption = Annotated[Path | None, Option(help="A TOML file of settings. Flags override it.")]
BrokerOption = Annotated[str | None, Option(help="mqtt://HOST:1883 or mqtts://HOST:8883.")]
StateOption = Annotated[Path | None, Option(help="The folder that it keeps its data in.")]
