"""The paper's eight rival scores, fitted on the same features and head as ours. Higher means more familiar."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_ood import detector
from scipy.spatial.distance import cdist
from scipy.stats import genpareto
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors

from calibration.examples import Example
from calibration.fitting import fit_species, fit_whitening
from calibration.threshold import assign_folds
from wildsign.agreement import Floats, softmax
from wildsign.appearance import Appearance
from wildsign.model import Features
from wildsign.species import SpeciesSet

VIM_DIMENSIONS = 64

Scorer = Callable[[Features, Features], Floats]  # from features and logits


@dataclass(frozen=True)
class Training:
    features: Features
    logits: Features
    classes: NDArray[np.int_]
    head: Features
    held_out_logits: Features  # from heads that were fitted without each row's visit

    @classmethod
    def of(cls, species: SpeciesSet, examples: Sequence[Example]) -> "Training":
        names = species.rules.names
        animals = [one for one in examples if one.label in names]
        photos = [(names.index(one.label), photo) for one in animals for photo in one.seen.photos()]
        features, logits = stacked(species, [photo for _, photo in photos])
        head = species.head
        if not len(head):  # ViM, NNGuide and SCALE need a linear head, so a user's own gets its nearest one
            linear = Ridge().fit(features, logits)
            head = np.column_stack([linear.coef_, linear.intercept_]).astype(np.float32)
        folds, _ = assign_folds(animals)
        fold_of_row, held_out = np.repeat(folds, [len(one.seen.photos()) for one in animals]), logits.copy()
        for fold in set(folds.tolist()):
            rest = [one for one, other in zip(animals, folds, strict=True) if other != fold]
            fit = fit_species(rest, names, species.rules.score, fit_whitening(rest, features.shape[1]))
            held_out[fold_of_row == fold] = [fit.logits(photos[row][1]) for row in np.flatnonzero(fold_of_row == fold)]
        return cls(features, logits, np.array([number for number, _ in photos]), head, held_out)


def stacked(species: SpeciesSet, appearances: Sequence[Appearance]) -> tuple[Features, Features]:
    return np.stack([seen.features for seen in appearances]), np.stack([species.logits(seen) for seen in appearances])


def fit_rivals(training: Training, vim_dimensions: int = VIM_DIMENSIONS) -> dict[str, Scorer]:
    features, logits, classes = (torch.tensor(part) for part in (training.features, training.logits, training.classes))
    weights, bias = torch.tensor(training.head[:, :-1]), torch.tensor(training.head[:, -1])

    def head(values: torch.Tensor) -> torch.Tensor:
        return values.flatten(1) @ weights.T + bias

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        temperature = detector.TemperatureScaling(None).fit_logits(logits, classes)
        # A head fits its own few visits so well that OpenMax would take every new one for an outlier.
        held_out = torch.tensor(training.held_out_logits)
        tail = int(np.clip(np.bincount(training.classes).min() // 10, 2, 25))  # the usual 25 can be a whole species
        open_max = detector.OpenMax(None, tail, alpha=min(10, logits.shape[1])).fit_logits(held_out, classes)
        dimensions = min(vim_dimensions, min(features.shape) // 2)
        vim = detector.ViM(None, dimensions, weights, bias).fit_features(features, classes)
        guide = detector.NNGuide(torch.nn.Identity(), head, k=min(10, len(features))).fit_features(features, classes)
    scale = detector.SCALE(torch.nn.Identity(), head)

    def familiarity(predict: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> Scorer:
        def score(features: Features, logits: Features) -> Floats:
            with torch.no_grad(), np.errstate(over="ignore"):
                strangeness = predict(torch.tensor(features), torch.tensor(logits)).double().numpy()
            return np.asarray(np.nan_to_num(-strangeness, posinf=1e300, neginf=-1e300))

        return score

    return {
        "MaxSoftmax": familiarity(lambda _, logits: detector.MaxSoftmax(None).predict_logits(logits.double())),
        "Temperature scaling": familiarity(lambda _, logits: temperature.predict_logits(logits.double())),
        "OpenMax": familiarity(lambda _, logits: open_max.predict_logits(logits)),
        "PostMax": fit_postmax(training),
        "ViM": familiarity(lambda features, _: vim.predict_features(features)),
        "GROOD": fit_grood(training),
        "NNGuide": familiarity(lambda features, _: guide.predict_features(features)),
        "SCALE": familiarity(lambda features, _: scale.predict_feature_maps(features[:, :, None, None])),
    }


def fit_postmax(training: Training) -> Scorer:
    """Cruz et al., ECCV 2024: the top logit over the feature norm, through a generalised Pareto fit."""

    def normalised(features: Features, logits: Features) -> Floats:
        return np.asarray(logits.max(1) / np.linalg.norm(features, axis=1), np.float64)

    right = training.logits.argmax(1) == training.classes
    parameters = genpareto.fit(normalised(training.features[right], training.logits[right]))
    return lambda features, logits: np.asarray(genpareto.cdf(normalised(features, logits), *parameters))


def fit_grood(training: Training) -> Scorer:
    """ElAraby et al., arXiv 2312.14427: nearest neighbour among gradients with respect to an outlier prototype.

    The paper makes its outliers by mixing early layers towards the runner-up class. A frozen graph has only its
    last features, so they are mixed there.
    """
    features = training.features.astype(np.float64)
    prototypes = np.stack([features[training.classes == number].mean(0) for number in range(len(training.head))])
    outlier = ((features + prototypes[training.logits.argsort(1)[:, -2]]) / 2).mean(0)

    def gradient(values: Floats) -> Floats:
        distances = cdist(values, np.vstack([prototypes, outlier]))
        return np.asarray(softmax(-distances)[:, -1:] * (values - outlier) / distances[:, -1:])

    neighbours = NearestNeighbors(n_neighbors=1).fit(gradient(features))
    return lambda values, _: np.asarray(-neighbours.kneighbors(gradient(values.astype(np.float64)))[0][:, 0])
