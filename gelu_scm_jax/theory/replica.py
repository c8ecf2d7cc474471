"""The replica-symmetric free energy at K = ∞ and finite temperature:

βf/K = (α/2) [(ln χ)/β + W/χ] − ½ [ln(1−q) + (q − Δ²)/(1−q)]
"""

from gelu_scm_jax.numerics.arrays import Array, namespace
from gelu_scm_jax.numerics.taylor import Number, compose, log_abs, polynomial, value_of, variables

# Below this, nine terms of its series give ln(1 + x)/x and two derivatives to rounding.
_SMALL = 0.01
_SERIES = [(-1) ** n / (n + 1) for n in range(9)]


def chi_and_W(
    beta: Number, noise_variance: Array, eps_g: Number, fluctuation: Number
) -> tuple[Number, Number]:
    """χ = 1 + β [k̃(1) − k̃(q)] and W = k̃(1) + k̃(q) − 2k̃(Δ) + ν. `fluctuation` is the bracket.

    With another teacher activation, W = k̃_hh(1) + k̃_gg(q) − 2k̃_gh(Δ) + ν is the same sum.
    """
    return 1 + fluctuation * beta, 2 * eps_g - fluctuation + noise_variance


def energy(beta: Number, noise_variance: Array, eps_g: Number, fluctuation: Number) -> Number:
    """½ [(ln χ)/β + W/χ]."""
    chi, W = chi_and_W(beta, noise_variance, eps_g, fluctuation)
    return (fluctuation * _log1p_over(fluctuation * beta) + W / chi) / 2


def training_error(beta: Array, noise_variance: Array, eps_g: Array, fluctuation: Array) -> Array:
    """eps_t = (1/α) ∂(βf/K)/∂ln β at fixed P/(KN), where α is proportional to β."""
    (moving,) = variables(beta, second=False)
    return (moving * energy(moving, noise_variance, eps_g, fluctuation)).slope()


def entropy(one_minus_q: Number, one_minus_delta_squared: Number) -> Number:
    """½ [ln(1−q) + (q − Δ²)/(1−q)]."""
    return (log_abs(one_minus_q) + one_minus_delta_squared / one_minus_q - 1) / 2


def _log1p_over(x: Number) -> Number:
    """ln(1 + x)/x, which stays regular as β → 0."""
    xp = namespace(value := value_of(x))
    small = xp.abs(value) < _SMALL
    series = polynomial(_SERIES, *variables(xp.where(small, value, 0.0)))
    (y,) = variables(xp.where(small, 1.0, value))
    direct = compose(y, xp.log1p(y.value), 1 / (1 + y.value), -1 / (1 + y.value) ** 2) / y
    near, far = ((each.value, each.slope(), each.bend()) for each in (series, direct))
    return compose(x, *(xp.where(small, a, b) for a, b in zip(near, far, strict=True)))
