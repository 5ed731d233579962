"""What the pipeline finds and misses, whatever the species.

    python -m benchmarks.finding DATA [--encoder NAME]

The bundle is calibrated on nacti, and so has never seen the cameras of other-sites and of the videos.
"""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.accuracy import encode, encode_set, fit
from calibration.commands import DEFAULT_ENCODER
from edge.sources.card import in_parallel, judge_burst
from edge.sources.video import video_visits
from edge.vision.recogniser import Recogniser
from wildsign.labels import NOT_SPECIES
from wildsign.listings import read_labelled


def kind_of(label):
    return label if label in NOT_SPECIES else "animal"


def other_sites(recogniser, data):
    def told(burst):
        outcomes = {visit.verdict.outcome for visit in judge_burst(recogniser, burst)}
        return kind_of(burst[0].label), " and ".join(sorted(set(map(kind_of, outcomes))))

    counts = Counter(in_parallel(told, read_labelled(data / "other-sites" / "labels.csv"), recogniser.encoder.workers))
    for (truth, called), count in sorted(counts.items()):
        print(f"other-sites: {count} of {truth} told as {called}")


def missed(model, data):
    for name, length in (("nacti", None), ("missouri", None), ("missouri", 2)):
        bursts = [burst[:length] for burst in read_labelled(data / name / "labels.csv") if burst[0].label != "empty"]
        count = sum(visit.notes.missed for visit in encode(model, bursts))
        print(f"{name}, {f'the first {length}' if length else 'all'} photos: {count} of {len(bursts)} animals missed")


def videos(recogniser, data):
    def told(path):
        visits = {visit.id: visit for visit in video_visits(recogniser, path)}.values()
        return path.name, [f"{one.count} {kind_of(one.verdict.outcome)} from {one.start:.0f} s" for one in visits]

    for name, visits in in_parallel(told, sorted((data / "video").iterdir()), recogniser.encoder.workers):
        print(f"{name}: {', '.join(visits) or 'nothing'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    options = parser.parse_args()
    model, visits = encode_set(options.data / "nacti", options.encoder)
    model, calibration = fit(model, visits.values())
    recogniser = Recogniser(model, calibration.species, "cpu", many_visits=True)
    other_sites(recogniser, options.data)
    videos(recogniser, options.data)
    missed(model, options.data)
