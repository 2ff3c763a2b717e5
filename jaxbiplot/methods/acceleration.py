"""Longer steps for EM, and when to stop them.

The state is a covariance matrix with the mean as a further column, for variables of about unit variance. Any columns
after that are extrapolated along with it.
"""

import numpy as np

RIDGE = 1e-10  # The least eigenvalue of a correlation matrix that is inverted: variables may be collinear.
NOISE = 1e-8  # So eigenvalues near the ridge are not real.
_MEMORY = 8
_WARM_UP = 5  # Plain steps before any is lengthened for a sparse variable.


def exceeds(matrix: np.ndarray, floor: float) -> bool:
    """Whether all eigenvalues of a symmetric matrix do."""
    try:
        np.linalg.cholesky(matrix - floor * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


class Accelerator:
    """`shares` are of the rows that observe each variable that `varies`."""

    def __init__(self, varies: np.ndarray, shares: np.ndarray, tolerance: float):
        self.settled = False
        self._used = np.ix_(varies, np.append(varies, True))
        self._changes: list[float] = []
        self._varies, self._shares, self._tolerance = varies, shares, tolerance
        self._anderson, self._steps = _Anderson(), 0
        self._may_guess, self._guessed = shares.min() >= 0.5, False

    def advance(self, state: np.ndarray, stepped: np.ndarray) -> np.ndarray:
        """The next state, given where EM would go from this one. It is just that, once it has `settled`."""
        before, after, changes = state[self._used], stepped[self._used], self._changes
        axes = np.linalg.eigh(after[:, :-1])
        change, rounding = _whitened_change(before, after, *axes)
        changes.append(change)
        stalled = self.settled or min(changes[-_MEMORY:]) > min(changes[:-_MEMORY], default=np.inf) / 2
        small = change <= self._tolerance or (change <= rounding and stalled)
        self.settled = small and not _vanishing(before, axes[0])
        return stepped if self.settled else self._lengthen(state, stepped, axes)

    def _lengthen(self, state: np.ndarray, stepped: np.ndarray, axes: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        used, change = self._used, self._changes[-1]
        self._steps += 1
        if change > 100 * min(self._changes):  # A sparse variable's rows may say more than their number suggests.
            self._shares, self._changes, self._may_guess = np.minimum(2 * self._shares, 1), [change], False
        if self._guessed and self._may_guess:
            self._may_guess = change < self._changes[-2] / 2
        if (guess := self._may_guess and change < 0.5) != self._guessed:
            self._anderson, self._guessed = _Anderson(), guess  # Its steps were of another kind.
        if guess:
            stepped[used] += _later_steps(state[used], stepped[used], 1 - self._shares, *axes)
        elif self._steps >= _WARM_UP and self._shares.min() < 0.25:
            stepped[used] += _overshoot(state[used], stepped[used], self._shares)
        return self._anderson.propose(state, stepped, change, self._varies)


def _whitened_change(
    before: np.ndarray, after: np.ndarray, values: np.ndarray, vectors: np.ndarray
) -> tuple[float, float]:
    """The largest change relative to the spread in its own direction, so that small eigenvalues converge too.

    Also the most that rounding could account for. With collinear variables, the steps stall below that.
    """
    # A direction of almost no variance is known only to the precision that its inverse allows.
    whitener = vectors.T / np.sqrt(np.maximum(values, 1e-3 if values[0] > 1e-6 else 1))[:, None]
    change = whitener @ (after - before)
    largest = max(abs(change[:, :-1] @ whitener.T).max(), abs(change[:, -1]).max())
    return float(largest), 1e-13 / max(values[0], 1e-7)


def _vanishing(before: np.ndarray, new: np.ndarray) -> bool:
    """Whether a tiny eigenvalue is still falling. Stopping then would count a collinear direction in the rank."""
    old = np.linalg.eigvalsh(before[:, :-1])
    return bool(((new > NOISE / 10) & (new < 0.999 * old)).any())


def _overshoot(before: np.ndarray, after: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What to add to a step for the sake of sparse variables, given the share of the rows that observe each.

    EM moves a variable's regression on the fuller ones only about that share of the way, so those steps are lengthened.
    """
    order = np.argsort(-shares, kind="stable")
    gain = np.append(1, np.maximum(0.5 / np.cumsum(shares[order][::-1])[::-1], 1))

    def regressions(state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows that turn (1, variables) into residuals, and the variances of those."""
        mean, covariance = np.append(1, state[order, -1]), state[np.ix_(order, order)] + NOISE * np.eye(len(order))
        root = np.linalg.cholesky(np.pad(covariance, (1, 0)) + np.outer(mean, mean))
        return np.linalg.inv(root / np.diag(root)), np.diag(root) ** 2

    def state_of(rows: np.ndarray, variances: np.ndarray) -> np.ndarray:
        root = (np.linalg.inv(rows) * np.sqrt(variances))[1:][np.argsort(order)]
        return np.column_stack([root[:, 1:] @ root[:, 1:].T, root[:, 0]])

    (old_rows, old), (new_rows, new) = regressions(before), regressions(after)
    rows = new_rows + (gain - 1)[:, None] * (new_rows - old_rows)
    return state_of(rows, new * np.exp(((gain - 1) * np.log(new / old)).clip(-1, 1))) - state_of(new_rows, new)


def _later_steps(
    before: np.ndarray, after: np.ndarray, shares: np.ndarray, values: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """What the later steps would add to this one, if these shares of the variables were missing at random.

    Whiten the rows, and let u be the direction of a variable's residual from all the others. A row without it keeps
    uu'D + Duu' - uu'Duu' of an error D, so about exp(-sum of share uu') is seen on each side of D. Where the guess is
    wrong it costs only steps, since the fixed point is the same.
    """
    if values[0] < 1e-4:
        return np.zeros_like(after)
    root, whitener = vectors * np.sqrt(values), (vectors / np.sqrt(values)).T
    u = whitener / np.linalg.norm(whitener, axis=0)
    rates, directions = np.linalg.eigh((u * shares) @ u.T)
    gain = (directions * np.exp(rates.clip(max=0.5))) @ directions.T
    step = whitener @ (after - before)
    d = step[:, :-1] @ whitener.T
    more = gain @ (d - (u * shares * ((d @ u) * u).sum(0)) @ u.T) @ gain - d
    length = 1 / max(2 * np.linalg.norm(more), 1)  # The covariance matrix stays positive definite.
    return length * root @ np.column_stack([more @ root.T, gain @ step[:, -1] - step[:, -1]])


class _Anderson:
    """Extrapolates from the last few steps, and falls back to plain EM where that does harm."""

    def __init__(self) -> None:
        self.results: list[np.ndarray] = []
        self.steps: list[np.ndarray] = []
        self.change = np.inf

    def propose(self, state: np.ndarray, stepped: np.ndarray, change: float, varies: np.ndarray) -> np.ndarray:
        keep = _MEMORY if change < 2 * self.change else 0
        self.change = change
        self.results = [stepped.ravel(), *self.results[:keep]]
        self.steps = [(stepped - state).ravel(), *self.steps[:keep]]
        if len(self.steps) == 1:
            return stepped
        mix = np.linalg.lstsq(np.diff(self.steps, axis=0).T, self.steps[0], rcond=1e-10)[0]
        jump = -(mix @ np.diff(self.results, axis=0)).reshape(state.shape)
        square = np.ix_(varies, varies)
        floor = np.linalg.eigvalsh(stepped[square])[0] / 4 - RIDGE
        for length in (1, 1 / 2, 1 / 4, 1 / 8):
            if exceeds((stepped + length * jump)[square], floor):
                return stepped + length * jump
        return stepped
