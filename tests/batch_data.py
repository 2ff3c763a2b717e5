"""Tables of batches with a planted structure, and plain answers for them."""

import numpy as np
import pandas as pd
import scipy.linalg

NAMES = list("abcde")


def grouped(rows=600, groups=4, apart=1.0, offset=0.0, dtype="float64", seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(groups, rows, p=np.arange(1, groups + 1) / (groups * (groups + 1) / 2))
    mix = np.eye(5) + 0.4 * random.standard_normal((5, 5))
    x = offset + random.standard_normal((rows, 5)) @ mix + apart * random.standard_normal((groups, 5))[labels]
    return x.astype(dtype), labels


def as_frame(x, labels):
    return pd.DataFrame(x, columns=NAMES).assign(kind=np.array(list("pqrstuvw"))[labels])


def canonical(x, labels):
    """The eigenvalues, and the scores in pooled standard deviations."""
    y = x.astype(float) - x[0]
    y -= y.mean(0)
    means = pd.DataFrame(y).groupby(labels).transform("mean").to_numpy()
    values, vectors = scipy.linalg.eigh(means.T @ means, (y - means).T @ (y - means))
    count = len(set(labels))
    return values[::-1][: count - 1], y @ vectors[:, :-3:-1] * np.sqrt(len(y) - count)


def network(seed=0, warming=0.7):
    """Thirty warm stations through two decades, and sixty cold ones that join in the second."""
    random = np.random.default_rng(seed)
    levels = np.append(random.normal(15, 3, 30), random.normal(0, 3, 60))
    station, year = np.array([(s, y) for s in range(90) for y in range(1900, 1920) if s < 30 or y >= 1910]).T
    weather = random.normal(0, 0.3, (20, 5))[year - 1900]
    x = (levels[station] + warming * (year >= 1910))[:, None] + weather + random.normal(0, 0.5, (len(year), 5))
    return pd.DataFrame(x, columns=NAMES).assign(station=[f"S{s}" for s in station], year=year)
