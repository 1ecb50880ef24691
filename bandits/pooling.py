"""Linear models of many arms that borrow from each other, fitted from sums alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_TINY = 1e-9
_CHANGE_AT = 2.0
"""The standard errors at which a change is half believed."""


class Sample(NamedTuple):
    """What each arm has seen, about its own means."""

    counts: Floats
    inputs: Floats
    targets: Floats
    scatter: Floats
    cross: Floats

    @classmethod
    def of(cls, products: Floats, with_target: Floats) -> "Sample":
        """From each arm's sums of `x xᵀ` and `y x`, where `x` begins with a constant 1."""
        counts = np.maximum(products[:, 0, 0], _TINY)
        inputs, targets = products[:, 0, 1:] / counts[:, None], with_target[:, 0] / counts
        scatter = products[:, 1:, 1:] - products[:, 1:, :1] * inputs[:, None, :]
        return cls(
            counts, inputs, targets, scatter, with_target[:, 1:] - with_target[:, :1] * inputs
        )

    @property
    def centre(self) -> Floats:
        centre: Floats = self.counts @ self.inputs / self.counts.sum()
        return centre

    def adjusted(self, slopes: Floats, centre: Floats) -> Floats:
        """Each arm's mean, had it been given typical inputs and not those it was picked for."""
        means: Floats = self.targets - ((self.inputs - centre) * slopes).sum(axis=1)
        return means


def pooled_slopes(sample: Sample, kinship: Floats, shared_prior: float, own_prior: float) -> Floats:
    """Ridge regression twice: over an arm's kin towards zero, then over the arm towards that.

    `kinship[a, b]` is what a sample of b counts for a. The priors are in samples.
    """
    variances = np.diag(sample.scatter.sum(axis=0).diagonal() / sample.counts.sum() + 1e-3)
    kin = (kinship @ sample.scatter.reshape(len(kinship), -1)).reshape(sample.scatter.shape)
    shared = np.linalg.solve(kin + shared_prior * variances, (kinship @ sample.cross)[..., None])
    left = sample.cross[..., None] - sample.scatter @ shared
    slopes: Floats = (shared + np.linalg.solve(sample.scatter + own_prior * variances, left))[
        ..., 0
    ]
    return slopes


def pooled_levels(
    means: Floats, errors: Floats, prior: Floats, kernels: Floats
) -> tuple[Floats, Floats]:
    """The posterior mean and covariance of the arms' levels under a Gaussian process.

    `errors` are the variances of `means`. `kernels` holds rival prior covariances, each believed
    as far as it explains the means, so the data say how alike the arms are.
    """
    totals = kernels + np.diag(errors)
    inverses = np.linalg.inv(totals)
    pulls = inverses @ (means - prior)
    fits = -(pulls @ (means - prior) + np.linalg.slogdet(totals)[1]) / 2
    beliefs = np.exp(fits - fits.max())
    beliefs /= beliefs.sum()
    levels = prior + (kernels @ pulls[..., None])[..., 0]
    apart = levels - beliefs @ levels
    spreads = kernels - kernels @ inverses @ kernels + apart[:, :, None] * apart[:, None, :]
    return beliefs @ levels, np.einsum("k,kab->ab", beliefs, spreads)


def believed_change(surprises: Floats, counts: Floats, variances: Floats | float) -> Floats:
    """Of the mean surprise in a few recent samples, next to none if noise explains it, else all."""
    evidence = (surprises**2 * counts / (variances * _CHANGE_AT**2 + _TINY)) ** 3
    change: Floats = surprises * evidence / (1 + evidence)
    return change
