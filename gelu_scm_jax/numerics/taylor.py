"""Forward-mode autodiff to second order, in a few variables, for NumPy and JAX arrays alike.

A formula that is given `Taylor` numbers returns its gradient and Hessian too. JAX's own autodiff
cannot run in NumPy, and for the ansatz's free energy it traces to five times as many operations.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from gelu_scm_jax.numerics.arrays import Array, namespace

First = dict[int, Array]
Second = dict[tuple[int, int], Array]  # for i ≤ j
Terms = dict[Any, Array]

# Multiplying by this very object is skipped.
_ONE: Any = 1.0
_ZERO: Any = 0.0


@jax.tree_util.register_pytree_node_class
class Taylor:
    """A value with its derivatives. Those that vanish identically are left out."""

    __slots__ = ("first", "second", "value")
    # Makes NumPy's operators defer to the reflected ones here.
    __array_ufunc__ = None

    def __init__(self, value: Array, first: First, second: Second | None) -> None:
        """`second` is None if second derivatives are not wanted."""
        self.value, self.first, self.second = value, first, second

    def tree_flatten(self) -> tuple[tuple[Any, ...], None]:
        return (self.value, self.first, self.second), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[Any, ...]) -> "Taylor":
        return cls(*parts)

    def slope(self, i: int = 0) -> Array:
        return self.first.get(i, _ZERO)

    def bend(self, i: int = 0, j: int = 0) -> Array:
        assert self.second is not None
        return self.second.get((min(i, j), max(i, j)), _ZERO)

    def _termwise(self, value: Array, combine: Callable[..., Any], *others: "Taylor") -> "Taylor":
        """The result of an operation that treats first and second derivatives alike."""
        first = combine(self.first, *(other.first for other in others))
        if self.second is None:
            return Taylor(value, first, None)
        return Taylor(value, first, combine(self.second, *(other.second for other in others)))

    def __add__(self, other: Any) -> "Taylor":
        if not isinstance(other, Taylor):
            return Taylor(self.value + other, self.first, self.second)
        return self._termwise(self.value + other.value, _plus, other)

    def __sub__(self, other: Any) -> "Taylor":
        if not isinstance(other, Taylor):
            return Taylor(self.value - other, self.first, self.second)
        return self._termwise(self.value - other.value, _minus, other)

    def __rsub__(self, other: Any) -> "Taylor":
        return self._termwise(other - self.value, lambda terms: _minus({}, terms))

    def __neg__(self) -> "Taylor":
        return 0.0 - self

    def __mul__(self, other: Any) -> "Taylor":
        if not isinstance(other, Taylor):
            return self._termwise(self.value * other, lambda terms: _times(terms, other))

        def product_rule(mine: Terms, theirs: Terms) -> Terms:
            return _plus(_times(mine, other.value), _times(theirs, self.value))

        result = self._termwise(self.value * other.value, product_rule, other)
        if result.second is not None:
            for (i, a), (j, b) in itertools.product(self.first.items(), other.first.items()):
                cross = 2 * _product(a, b) if i == j else _product(a, b)
                result.second = _plus(result.second, {(min(i, j), max(i, j)): cross})
        return result

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> "Taylor":
        return self * (1.0 / other)

    def __rtruediv__(self, other: Any) -> "Taylor":
        inverse = 1 / self.value
        quotient = other * inverse
        slope = -quotient * inverse
        return compose(self, quotient, slope, -2 * slope * inverse)


# A formula that is written for a Number works on arrays and on Taylor numbers.
Number = Any


def variables(*values: Array, second: bool = True) -> list[Taylor]:
    return [Taylor(value, {i: _ONE}, {} if second else None) for i, value in enumerate(values)]


def value_of(x: Number) -> Array:
    return x.value if isinstance(x, Taylor) else x


def revalued(x: Number, value: Array) -> Number:
    """x plus a constant, for callers who know that sum to more digits than an addition keeps."""
    return Taylor(value, x.first, x.second) if isinstance(x, Taylor) else value


def compose(x: Number, value: Array, slope: Array, bend: Array) -> Number:
    """f(x), given f, f′ and f″ at the value of x."""
    if not isinstance(x, Taylor):
        return value
    result = x._termwise(value, lambda terms: _times(terms, slope))
    if result.second is not None:
        bent = _times(x.first, bend)
        outer = {(i, j): _product(bent[i], b) for i in bent for j, b in x.first.items() if i <= j}
        result.second = _plus(result.second, outer)
    return result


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
    slope = half_bend = _ZERO
    for coefficient in lower:
        if isinstance(t, Taylor):
            half_bend = half_bend if t.second is None else half_bend * at + slope
            slope = slope * at + value
        value = value * at + coefficient
    return compose(t, value, slope, 2 * half_bend)


def _product(a: Array, b: Array) -> Array:
    return b if a is _ONE else a if b is _ONE else a * b


def _times(terms: Terms, factor: Array) -> Terms:
    return {key: _product(term, factor) for key, term in terms.items()}


def _plus(terms: Terms, more: Terms) -> Terms:
    return terms | {key: terms[key] + term if key in terms else term for key, term in more.items()}


def _minus(terms: Terms, less: Terms) -> Terms:
    return terms | {key: terms[key] - term if key in terms else -term for key, term in less.items()}
