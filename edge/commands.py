"""The unit's commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import atexit
import gc
import sys
from contextlib import closing
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from wildsign.options import Backend, BackendOption, BrokerOption, BundleArgument, ConfigOption, StateOption

BundleOption = Annotated[Path | None, Option(help="The folder that `calibrate` made.")]
SourceOption = Annotated[
    str | None, Option(help="A camera (0, /dev/video0, csi:0, rtsp://…), a GStreamer pipeline, a video or PHOTOS.")
]
UnitOption = Annotated[str | None, Option(help="This unit's name.")]
UnitBackendOption = Annotated[Backend | None, Option(help="Where the model runs. The default is auto.")]


class Format(str, Enum):
    text = "text"
    json = "json"
    csv = "csv"
    megadetector = "megadetector"


def classify(
    bundle: BundleArgument,
    photos: Annotated[Path, Argument(metavar="PHOTOS", help="A folder, a listing, one photo or a video.")],
    json: Annotated[bool, Option("--json", help="The same as --format json: one line for each visit.")] = False,
    format: Annotated[Format, Option(help="How results are written.")] = Format.text,
    backend: BackendOption = Backend.auto,
) -> None:
    """Give one result for each visit, without a broker."""
    from edge import classifying, results

    write = {
        Format.text: results.write_lines,
        Format.json: results.write_json_lines,
        Format.csv: results.write_csv,
        Format.megadetector: results.write_megadetector,
    }[Format.json if json else format]
    write(classifying.classify(bundle, photos, backend.value), sys.stdout)


def export(bundle: BundleArgument) -> None:
    """Build and check this machine's TensorRT engines, also those that failed before."""
    from edge.doctor import speeds_of
    from edge.vision.recogniser import Recogniser
    from export.engines import forget_failures
    from wildsign.bundle import load_bundle
    from wildsign.storage import cache_folder

    loaded = load_bundle(bundle)
    forget_failures()
    with closing(Recogniser(loaded.model, loaded.species, "tensorrt")) as recogniser:
        print(f"Passed the self-check: {speeds_of(recogniser)}.")
    print(f"The engines are in {cache_folder('engines')}. The service finds them only if its user, wildsign, ran this.")


def run(
    config: ConfigOption = None,
    bundle: BundleOption = None,
    source: SourceOption = None,
    broker: BrokerOption = None,
    unit: UnitOption = None,
    state: StateOption = None,
    backend: UnitBackendOption = None,
    wake_minutes: Annotated[
        float | None, Option(help="Low-power mode: take in new photos, send, announce this pause and exit.")
    ] = None,
) -> None:
    """Be a unit: watch, recognise and send alerts."""
    from edge.run import run_unit
    from edge.settings import UnitSettings
    from wildsign.service import stop_on_signals
    from wildsign.settings import load_settings

    atexit.register(gc.freeze)  # else a last collection over every library takes an eighth of a low-power wake
    flags = {"bundle": bundle, "source": source, "broker": broker, "unit": unit, "state": state, "backend": backend}
    run_unit(load_settings(UnitSettings, config, wake_minutes=wake_minutes, **flags), stop_on_signals())


def doctor(
    config: ConfigOption = None,
    bundle: BundleOption = None,
    source: SourceOption = None,
    broker: BrokerOption = None,
    unit: UnitOption = None,
    state: StateOption = None,
    backend: UnitBackendOption = None,
) -> None:
    """Check a unit from lens to station, and write a report that holds no secret."""
    from edge.doctor import examine
    from edge.doctor_report import write_report
    from edge.settings import UnitSettings
    from wildsign.settings import load_settings

    flags = {"bundle": bundle, "source": source, "broker": broker, "unit": unit, "state": state, "backend": backend}
    settings, findings = load_settings(UnitSettings, config, **flags), []
    for finding in examine(settings):
        print(finding, flush=True)
        findings.append(finding)
    report = write_report(settings.state, findings)
    print(f"The report is in {report}. It holds no password, key, address or photo.", file=sys.stderr)
    raise Exit(0 if all(finding.passed for finding in findings) else 1)
