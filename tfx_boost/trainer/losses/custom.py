"""A loss of the user's own: a function that gives its derivatives, or a TensorFlow loss."""

import contextlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import ConfigError
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.losses.loss import Loss, LossTargets

Derivatives = Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]

_SEARCH_STEPS = 50


class Custom(Loss):
    """Replaces a built-in loss, whose link and starting point for many classes it keeps."""

    name = "custom_loss"
    is_row_by_row = False

    def __init__(
        self, derivatives: Derivatives, targets: LossTargets, replaced: Loss, n_outputs: int
    ) -> None:
        super().__init__(targets)
        self.max_step = replaced.max_step
        self._derivatives, self._replaced, self._n_outputs = derivatives, replaced, n_outputs
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def best_constant(self) -> NDArray[np.float64]:
        """Where the gradients add up to zero: bracketed by doubling, then found by halving."""
        if self._n_outputs > 1:
            return self._replaced.best_constant()
        offset = self.targets.offset
        margins = np.zeros((1, len(self.targets.label))) + (0 if offset is None else offset)

        def slope(constant: float) -> float:
            return self.targets.total(self._call(margins + constant)[0][0])

        downhill = -np.sign(slope(0.0))
        near, far = 0.0, downhill
        while downhill * slope(far) < 0:
            near, far = far, 2 * far
            if abs(far) > 2.0**_SEARCH_STEPS:
                return np.zeros(1)
        for _ in range(_SEARCH_STEPS):
            middle = (near + far) / 2
            near, far = (middle, far) if downhill * slope(middle) < 0 else (near, middle)
        return np.array([far])

    def fill_gradients(self, margins: np.ndarray, pairs: np.ndarray, start: int, stop: int) -> None:
        gradient, hessian = self._call(margins)
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            raise ConfigError("The custom loss gave a gradient or Hessian that is not finite.")
        # Where a loss is straight or concave a Newton step is no guide, so take a typical one.
        is_curved, cluster = hessian > 0, self.targets.cluster
        n_curved = cluster.count(np.count_nonzero(is_curved))
        typical = cluster.total(hessian[is_curved]) / n_curved if n_curved else 1.0
        pairs[:, HESSIAN::2] = np.where(is_curved, hessian, typical)
        pairs[:, GRADIENT::2] = gradient

    def values(self, margins: np.ndarray) -> NDArray[np.float64]:
        """The change since the first call: the gradient's integral along the margins' path."""
        gradient, values = self._call(margins)[0], np.zeros(margins.shape[1])
        if self._last is not None:
            last_margins, last_gradient, values = self._last
            values = values + sum((gradient + last_gradient) / 2 * (margins - last_margins))
        self._last = margins.copy(), gradient, values
        return values

    def _call(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not margins.size:
            return margins, margins
        given = margins[0] if self._n_outputs == 1 else margins.T
        gradient, hessian = self._derivatives(self.targets.label.copy(), given.copy())
        if np.shape(gradient) != given.shape or np.shape(hessian) not in (given.shape, ()):
            raise ConfigError(
                f"The custom loss gave gradients of shape {np.shape(gradient)} and Hessians of "
                f"shape {np.shape(hessian)}, but the margins have the shape {given.shape}."
            )
        hessian = np.broadcast_to(hessian, given.shape)
        gradient, hessian = (np.array(a, np.float64).T for a in (gradient, hessian))
        return gradient.reshape(margins.shape), hessian.reshape(margins.shape)


def as_derivatives(loss: Any, n_outputs: int) -> Derivatives:
    """`loss` itself if it gives gradients and Hessians, or else a function that derives them."""
    loss = loss() if inspect.isclass(loss) else loss
    known: list[Derivatives] = []

    def derivatives(label: np.ndarray, margin: np.ndarray) -> tuple[Any, Any]:
        # Whoever wrote a TensorFlow loss has imported TensorFlow. No one else should pay for it.
        tensorflow = sys.modules.get("tensorflow")
        # On a GPU it would round otherwise, and claim the memory.
        with tensorflow.device("CPU") if tensorflow else contextlib.nullcontext():
            return on_any_device(label, margin)

    def on_any_device(label: np.ndarray, margin: np.ndarray) -> tuple[Any, Any]:
        if known:
            return known[0](label, margin)
        result = None if hasattr(loss, "reduction") else loss(label, margin)
        if isinstance(result, tuple | list) and len(result) == 2:
            return result[0], result[1]
        tensorflow = sys.modules.get("tensorflow")
        if tensorflow is None or (result is not None and not tensorflow.is_tensor(result)):
            raise ConfigError(
                "A custom loss must return two arrays, the gradients and the Hessians, or else "
                f"a TensorFlow tensor of losses. It returned {type(result).__name__}."
            )
        known.append(_differentiate(tensorflow, loss, n_outputs))
        return known[0](label, margin)

    return derivatives


def _differentiate(tf: Any, loss: Any, n_outputs: int) -> Derivatives:
    if hasattr(loss, "get_config") and loss.get_config().get("from_logits") is False:
        raise ConfigError(
            "A Keras loss is given margins, so it needs from_logits=True. In a config, name an "
            "instance that a module of your own makes with that option."
        )
    per_row = getattr(loss, "call", loss)  # Calling a Keras loss itself would average the rows.

    def derivatives(label: np.ndarray, margin: np.ndarray) -> tuple[Any, Any]:
        labels, margins = tf.constant(label), tf.constant(margin.reshape(len(label), n_outputs))
        zero = tf.UnconnectedGradients.ZERO
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(margins)
            with tf.GradientTape() as inner:
                inner.watch(margins)
                values = per_row(labels[:, None] if n_outputs == 1 else labels, margins)
            columns = tf.unstack(inner.gradient(values, margins, None, zero), axis=1)
        if values.shape[:1] != [len(label)]:
            raise ConfigError(
                f"A TensorFlow loss must give one value for each row, not shape {values.shape}."
            )
        hessians = [outer.gradient(c, margins, None, zero)[:, k] for k, c in enumerate(columns)]
        return tuple(np.stack(part, axis=1).reshape(margin.shape) for part in (columns, hessians))

    return derivatives
