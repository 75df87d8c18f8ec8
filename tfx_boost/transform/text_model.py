"""What a text column learnt from the training rows, as a plan stores it."""

import base64
import sys
import zlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from tfx_boost.contract.arrays import whole
from tfx_boost.examples.hashing import mix, unit
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.transform.tokens import Alphabet, Integers, Lexicon, text_features

N_FOLDS = 5


class TextFolds(BaseModel, frozen=True):
    """Divides rows as the split does: entities and copies stay whole, and times go in periods."""

    recipe: SplitRecipe
    cuts: list[float] = []

    @classmethod
    def like(cls, recipe: SplitRecipe) -> "TextFolds":
        return cls(recipe=SplitRecipe(method=recipe.method, types=recipe.types, eval_share=0))

    @classmethod
    def by_text(cls, name: str) -> "TextFolds":
        return cls(recipe=SplitRecipe(method="row", types={name: "text"}, eval_share=0))

    def places(self, table: pa.Table) -> NDArray[np.float64]:
        if self.recipe.method == "time":
            return np.nan_to_num(self.recipe.moments(table), nan=-sys.float_info.max)
        return unit(mix(self.recipe.hashes(table)))

    def evenly(self, places: NDArray[np.float64]) -> "TextFolds":
        """These folds, cut so that each holds some of the `places`, and about as many."""
        ordered = np.sort(places)
        cuts = ordered[len(ordered) * np.arange(N_FOLDS) // N_FOLDS] if len(ordered) else ordered
        return TextFolds(recipe=self.recipe, cuts=np.unique(cuts)[1:].tolist())

    def at(self, places: NDArray[np.float64]) -> NDArray[np.intp]:
        return np.searchsorted(self.cuts, places, "right")


class TextModel(BaseModel, frozen=True):
    """A vocabulary, and for each fold the tokens' weights as the other folds taught them."""

    alphabet: dict[int, int]
    n_scores: int
    n_flags: int
    folds: TextFolds
    tokens: str
    rarities: str
    weights: str
    """Shape (folds, tokens, scores). Like the two above, it is `packed`."""

    @property
    def feature_names(self) -> list[str]:
        scores = [f"score[{index}]" for index in range(self.n_scores)]
        return [*scores, "words", *(f"has[{index}]" for index in range(self.n_flags))]

    def lexicon(self, fold: int | None = None) -> Lexicon:
        """For the rows of one fold, or else for new rows, which get the mean of all."""
        tokens = _unpacked(self.tokens)
        by_fold = _unpacked(self.weights).reshape(-1, len(tokens), self.n_scores)
        weights = by_fold.sum(axis=0) // len(by_fold) if fold is None else by_fold[fold]
        rarities = _unpacked(self.rarities)
        return Lexicon(Alphabet(self.alphabet), tokens, rarities, weights, self.n_flags)


class OutOfFold:
    """The features of training rows, each from weights that never saw the row's label."""

    def __init__(self, model: TextModel) -> None:
        self._folds = model.folds
        self._lexicons = [model.lexicon(fold) for fold in range(len(model.folds.cuts) + 1)]

    def __call__(self, texts: pa.ChunkedArray, table: pa.Table) -> NDArray[np.float64]:
        """`table` has the columns that the folds go by."""
        folds = self._folds.at(self._folds.places(table))
        features = np.empty((len(table), self._lexicons[0].width))
        for fold, lexicon in enumerate(self._lexicons):
            own = whole(texts).filter(pa.array(folds == fold))
            features[folds == fold] = text_features(own, lexicon)
        return features


def packed(numbers: Integers) -> str:
    # With the first byte of every number together, and so on, the many zeros compress well.
    planes = np.ascontiguousarray(numbers, "<i8").reshape(-1, 1).view(np.uint8).T
    return base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()


def _unpacked(text: str) -> Integers:
    planes = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(8, -1)
    return planes.T.copy().view("<i8")[:, 0]
