"""Forward-mode autodiff to second order, in a few variables, for NumPy and JAX arrays alike.

A formula that is given `Taylor` numbers returns its gradient and Hessian too. JAX's own autodiff
cannot run in NumPy, and for the ansatz's free energy it traces to five times as many operations.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import jax

from gelu_scm_jax.numerics.arrays import Array, namespace

Key = TypeVar("Key", bound=Hashable)
_ONE: Any = 1.0


@jax.tree_util.register_pytree_node_class
class Taylor:
    """A value with its first and second derivatives. Those that vanish identically are left out."""

    __slots__ = ("first", "second", "value")
    # Makes NumPy's operators defer to the reflected ones here.
    __array_ufunc__ = None

    def __init__(
        self, value: Array, first: dict[int, Array], second: dict[tuple[int, int], Array]
    ) -> None:
        self.value, self.first, self.second = value, first, second

    def tree_flatten(self) -> tuple[tuple[Any, ...], None]:
        return (self.value, self.first, self.second), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[Any, ...]) -> "Taylor":
        return cls(*parts)

    def slope(self, i: int = 0) -> Array:
        return self.first.get(i, 0.0 * _ONE)

    def bend(self, i: int = 0, j: int = 0) -> Array:
        return self.second.get((min(i, j), max(i, j)), 0.0 * _ONE)

    def __add__(self, other: Any) -> "Taylor":
        if not isinstance(other, Taylor):
            return Taylor(self.value + other, self.first, self.second)
        return Taylor(
            self.value + other.value,
            _plus(self.first, other.first.items()),
            _plus(self.second, other.second.items()),
        )

    def __mul__(self, other: Any) -> "Taylor":
        if not isinstance(other, Taylor):
            return Taylor(self.value * other, _times(self.first, other), _times(self.second, other))
        cross = (
            ((min(i, j), max(i, j)), _product(a, b) if i != j else 2 * _product(a, b))
            for i, a in self.first.items()
            for j, b in other.first.items()
        )
        first, second = (
            _plus(_times(mine, other.value), _times(theirs, self.value).items())
            for mine, theirs in [(self.first, other.first), (self.second, other.second)]
        )
        return Taylor(self.value * other.value, first, _plus(second, cross))  # type: ignore[arg-type]

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Taylor":
        return 0.0 - self

    def __sub__(self, other: Any) -> "Taylor":
        if not isinstance(other, Taylor):
            return Taylor(self.value - other, self.first, self.second)
        return Taylor(
            self.value - other.value,
            _minus(self.first, other.first),
            _minus(self.second, other.second),
        )

    def __rsub__(self, other: Any) -> "Taylor":
        return Taylor(other - self.value, _minus({}, self.first), _minus({}, self.second))

    def __truediv__(self, other: Any) -> "Taylor":
        return self * (1.0 / other)

    def __rtruediv__(self, other: Any) -> "Taylor":
        inverse = 1 / self.value
        quotient = other * inverse
        slope = -quotient * inverse
        return compose(self, quotient, slope, -2 * slope * inverse)


# A formula that is written for a Number works on arrays and on Taylor numbers.
Number = Any


def variables(*values: Array) -> list[Taylor]:
    return [Taylor(value, {i: _ONE}, {}) for i, value in enumerate(values)]


def value_of(x: Number) -> Array:
    return x.value if isinstance(x, Taylor) else x


def revalued(x: Number, value: Array) -> Number:
    """x plus a constant, for callers who know that sum to more digits than an addition keeps."""
    return Taylor(value, x.first, x.second) if isinstance(x, Taylor) else value


def compose(x: Number, value: Array, slope: Array, bend: Array) -> Number:
    """f(x), given f, f′ and f″ at the value of x."""
    if not isinstance(x, Taylor):
        return value
    bent = _times(x.first, bend)
    outer = (((i, j), _product(bent[i], b)) for i in bent for j, b in x.first.items() if i <= j)
    return Taylor(value, _times(x.first, slope), _plus(_times(x.second, slope), outer))


def sqrt(x: Number) -> Number:
    root = namespace(value := value_of(x)).sqrt(value)
    slope = 0.5 / root
    return compose(x, root, slope, -2 * slope * slope * slope)


def log_abs(x: Number) -> Number:
    inverse = 1 / (value := value_of(x))
    return compose(x, namespace(value).log(abs(value)), inverse, -inverse * inverse)


def polynomial(coefficients: Sequence[Array] | Array, t: Number) -> Number:
    """Σ coefficients[i] tⁱ by Horner's rule."""
    at, (value, *lower) = value_of(t), reversed(list(coefficients))
    slope = half_bend = 0.0 * _ONE
    for coefficient in lower:
        if isinstance(t, Taylor):
            half_bend, slope = half_bend * at + slope, slope * at + value
        value = value * at + coefficient
    return compose(t, value, slope, 2 * half_bend)


def _product(a: Array, b: Array) -> Array:
    return b if a is _ONE else a if b is _ONE else a * b


def _times(terms: dict[Key, Array], factor: Array) -> dict[Key, Array]:
    return {key: _product(term, factor) for key, term in terms.items()}


def _plus(terms: dict[Key, Array], more: Iterable[tuple[Key, Array]]) -> dict[Key, Array]:
    total = dict(terms)
    for key, term in more:
        total[key] = total[key] + term if key in total else term
    return total


def _minus(terms: dict[Key, Array], less: dict[Key, Array]) -> dict[Key, Array]:
    return terms | {key: terms[key] - term if key in terms else -term for key, term in less.items()}
