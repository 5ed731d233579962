"""Calibration's commands. Each imports what it needs when it runs, which keeps `--help` quick."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wildsign.errors import WildsignError
from wildsign.options import Backend, BackendOption, BoxesOption, BundleArgument, PhotosArgument

DEFAULT_ENCODER = "vit_base_patch14_dinov2.lvd142m"
DEFAULT_DETECTOR = "google/owlvit-base-patch32"

OutOption = Annotated[Path, Option(help="The bundle to write.")]
DetectorOption = Annotated[
    str, Option(help="An OWL-ViT model, your own MegaDetector or other YOLO as FILE.onnx, or none for crops.")
]


class Score(str, Enum):
    published = "published"
    whitened = "whitened"


def calibrate(
    out: OutOption,
    photos: Annotated[
        Path | None,
        Argument(metavar="[PHOTOS]", help="A folder or a listing. Without it, every animal is unknown until taught."),
    ] = None,
    species: Annotated[
        str | None, Option(help='The site\'s list, as "red fox, badger" or a file. It names photos without labels.')
    ] = None,
    encoder: Annotated[
        str | None, Option(help="A timm model, or open_clip:NAME.", show_default=DEFAULT_ENCODER)
    ] = None,
    model: Annotated[Path | None, Option(help="Your own encoder and head, from export.export_model.")] = None,
    detector: DetectorOption = DEFAULT_DETECTOR,
    score: Score = Score.published,
    false_unknown_rate: Annotated[
        float, Option(help="The most that known species' visits may be called unknown.")
    ] = 0.05,
    boxes: BoxesOption = None,
    backend: BackendOption = Backend.auto,
) -> None:
    """Make a bundle from labelled photos, from photos and a list of names, or from nothing."""
    from calibration.calibrate import make_bundle
    from calibration.models import own_classes
    from calibration.summary import print_audit, print_calibration
    from wildsign.listings import read_for_naming, read_labelled
    from wildsign.listings.names import read_names

    if encoder and model:
        raise WildsignError("--model has an encoder of its own: leave --encoder out.")
    if model and (species is not None or not photos):
        raise WildsignError("--model has species of its own: give labelled photos of them, and leave --species out.")
    classes, names = own_classes(model) if model else None, [] if species is None else read_names(species)
    report = make_bundle(
        (read_for_naming if names else read_labelled)(photos, boxes, classes or names) if photos else [],
        out,
        model or encoder or DEFAULT_ENCODER,
        detector,
        classes=classes,
        site_species=names,
        score=score.value,
        rate=false_unknown_rate,
        backend=backend.value,
    )
    print_audit(report.audit)
    print_calibration(report)
    print(f"The bundle is in {out}.")


def teach(
    bundle: BundleArgument,
    photos: PhotosArgument,
    out: OutOption,
    boxes: BoxesOption = None,
    backend: BackendOption = Backend.auto,
) -> None:
    """Add species to a bundle, or examples of known ones."""
    from calibration import teaching
    from calibration.audit import Audit
    from calibration.encoding import encode_bursts
    from calibration.examples import pack
    from calibration.summary import print_audit, print_effects
    from wildsign.bundle import load_bundle, require_replaceable, save_bundle
    from wildsign.listings import read_labelled
    from wildsign.photos import in_order_of_time

    loaded, audit = load_bundle(bundle), Audit()
    teaching.require_teachable(loaded)
    require_replaceable(out)
    bursts = audit.drop_duplicates(read_labelled(photos, boxes, loaded.species.rules.names))
    encoded = encode_bursts(loaded.model, in_order_of_time(bursts), backend.value)
    audit.note_unused(encoded)
    print_audit(audit)
    lesson = teaching.teach(loaded, [visit.example for visit in encoded if visit.example])
    for label, count in lesson.waiting.items():
        raise WildsignError(
            f"A new species needs {teaching.LEAST_NEW_VISITS} visits, and {label} has {count}: add more."
        )
    calibration = lesson.calibration
    save_bundle(out, loaded.model, calibration.species, pack(calibration.examples), loaded.site_list())
    print_effects(
        teaching.effects_between(teaching.teach(loaded, []).tallies, lesson.tallies), calibration.species.rules
    )
    print(f"The bundle is in {out}. Its engines are unchanged.")


def upgrade(bundle: BundleArgument, out: OutOption, detector: DetectorOption = DEFAULT_DETECTOR) -> None:
    """Migrate a bundle from an earlier release. It needs no photos."""
    from calibration.upgrade import upgrade_bundle

    rules = upgrade_bundle(bundle, out, detector).rules
    print(f"The bundle is in {out}, and knows {', '.join(rules.names)}. Give it to the station and to every unit.")
    print("Its examples were cropped by motion. If you have the photos, calibrating again will name more rightly.")


def evaluate(
    bundle: BundleArgument,
    photos: PhotosArgument,
    json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    html: Annotated[Path | None, Option(help="Also write one page with curves and the worst mistakes.")] = None,
    backend: BackendOption = Backend.auto,
) -> None:
    """Measure a bundle on other photos. Labels outside it are the unknowns."""
    from json import dumps

    from calibration.evaluation.figures import evaluate_bundle
    from calibration.summary import print_evaluation
    from wildsign.bundle import load_bundle
    from wildsign.listings import read_labelled

    loaded = load_bundle(bundle)
    evaluation = evaluate_bundle(loaded, read_labelled(photos, known=loaded.species.rules.names), backend.value)
    if json:
        print(dumps(evaluation.figures, indent=1, allow_nan=False))
    else:
        print_evaluation(evaluation.figures)
    if html:
        from calibration.evaluation.page import write_page

        write_page(evaluation, html)
