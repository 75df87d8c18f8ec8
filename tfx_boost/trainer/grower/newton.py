"""The value of a leaf, and how much it lowers the loss."""

import math
from typing import Any

import numpy as np

from tfx_boost.runtime.jit import subroutine
from tfx_boost.runtime.team import each
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN

_RIDGE = 1e-6
"""The softmax Hessian is singular, and rounding can make it slightly indefinite."""


@subroutine
def newton_step(
    sums: np.ndarray, rules: Any, origin: float, node: Any, matrix: np.ndarray
) -> float:
    """Write the step for a leaf with these `sums` to `matrix[-1]`, and return its score.

    The score is twice the fall in the loss. Under monotone constraints the step is cut so that
    `origin + learning_rate * step` stays within the node's bounds.
    """
    n_outputs = matrix.shape[1]
    step = matrix[n_outputs]
    hessian_unit, gradient_unit = rules.unit[HESSIAN], rules.unit[GRADIENT]
    score = 0.0
    if len(sums) == 2 * n_outputs:
        for output in range(n_outputs):
            gradient = sums[2 * output + GRADIENT] * gradient_unit
            hessian = sums[2 * output + HESSIAN] * hessian_unit + rules.l2
            size = math.copysign(max(abs(gradient) - rules.l1, 0.0), -gradient) / hessian
            if rules.is_monotone:
                size = max(size, (node.lowest - origin) / rules.learning_rate)
                size = min(size, (node.highest - origin) / rules.learning_rate)
            step[output] = size
            score -= size * (2 * gradient + hessian * size) + 2 * rules.l1 * abs(size)
        return score

    # Cholesky's factorisation, with the forward substitution done row by row.
    ridge = rules.l2
    for output in range(n_outputs):
        ridge += _RIDGE * sums[2 * output + HESSIAN] * hessian_unit
    entry = 2 * n_outputs
    for row in range(n_outputs):
        diagonal = sums[2 * row + HESSIAN] * hessian_unit + ridge
        residual = -sums[2 * row + GRADIENT] * gradient_unit
        for column in range(row):
            factor = -sums[entry] * hessian_unit
            entry += 1
            for inner in range(column):
                factor -= matrix[row, inner] * matrix[column, inner]
            factor /= matrix[column, column]
            matrix[row, column] = factor
            diagonal -= factor * factor
            residual -= factor * step[column]
        matrix[row, row] = math.sqrt(max(diagonal, ridge))
        step[row] = residual / matrix[row, row]
        score += step[row] * step[row]
    for row in range(n_outputs - 1, -1, -1):
        step[row] /= matrix[row, row]
        for column in range(row):
            step[column] -= matrix[row, column] * step[row]
    return score


@subroutine
def add_scores(
    hessians: np.ndarray,
    gradients: np.ndarray,
    left: tuple[float, float],
    total: tuple[float, float],
    rules: Any,
    scores: np.ndarray,
) -> None:
    """`newton_step`'s score for both sides of many cuts at once, for one unconstrained output.

    A cut's left side holds `left` and one entry of the running sums.
    """
    hessian_unit, gradient_unit = rules.unit[HESSIAN], rules.unit[GRADIENT]
    l1, l2 = rules.l1, rules.l2
    for cut in each(len(scores)):
        hessian, gradient = hessians[cut] + left[0], gradients[cut] + left[1]
        left_hessian = hessian * hessian_unit + l2
        right_hessian = (total[0] - hessian) * hessian_unit + l2
        left_pull = abs(gradient) * gradient_unit - l1
        right_pull = abs(total[1] - gradient) * gradient_unit - l1
        left_pull = left_pull if left_pull > 0 else 0.0
        right_pull = right_pull if right_pull > 0 else 0.0
        both = left_pull * left_pull * right_hessian + right_pull * right_pull * left_hessian
        scores[cut] += both / (left_hessian * right_hessian)
