"""Functions that JAX cannot trace: those of NumPy and SciPy, and Python's of one number."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from gelu_scm_jax.support.errors import InputError, first_line
from gelu_scm_jax.support.tracing import is_traced

# As far as kernels reach, and less than 1e-3 apart where the Gaussian has its weight.
_REACH = 14
_WITNESSES = _REACH * np.sinh(np.linspace(-3, 3, 2**14)) / np.sinh(3)
# Large variances reach further.
_FAR_WITNESSES = np.outer([-1, 1], np.geomspace(_REACH, 1e6, 100)[1:]).ravel()
_MOST_REMEMBERED = 4096


class Host:
    """fn(x, **parameters), run by Python even inside compiled code. It has no derivative."""

    def __init__(self, fn: Callable[..., Any], name: str) -> None:
        # Under this name, inspect finds fn's arguments.
        self.__wrapped__, self._name = fn, name
        self._digests: dict[str, str] = {}
        self._changes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return host, (self.__wrapped__, self._name)

    def __call__(self, x: Any, /, **arguments: Any) -> Any:
        if not is_traced((x, arguments)):
            return self._values(np.asarray(x), arguments)
        options = {name: value for name, value in arguments.items() if is_option(value)}
        parameters = {n: jnp.asarray(v) for n, v in arguments.items() if n not in options}
        return _through_callback(self, tuple(options.items()), x, parameters)

    def digest(self, arguments: dict[str, Any]) -> str:
        """Of the function's values, which are all that can be known of it."""
        parts = (self._values(x, arguments).tobytes() for x in (_WITNESSES, _FAR_WITNESSES))
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def version(self, arguments: dict[str, Any]) -> str:
        """Changes when the same arguments give other values, and not with the arguments."""
        key = repr([(name, np.asarray(value).tolist()) for name, value in arguments.items()])
        digest = self.digest(arguments)
        if self._digests.setdefault(key, digest) != digest or len(self._digests) > _MOST_REMEMBERED:
            self._digests, self._changes = {key: digest}, self._changes + 1
        return f"version {self._changes}"

    def _values(self, x: np.ndarray, arguments: dict[str, Any]) -> np.ndarray:
        # Copies, since NumPy code often works in place.
        fn = partial(self.__wrapped__, **{name: _plain(v) for name, v in arguments.items()})
        with np.errstate(all="ignore"):
            values = _where_defined(fn, np.array(x, float), self._name)
        if np.iscomplexobj(values):
            raise InputError(f"{self._name} returns complex numbers; an activation must be real.")
        if values.shape != x.shape or values.dtype.kind not in "fiub":
            raise InputError(
                f"{self._name} is not elementwise: it must return one number for each x."
            )
        return values.astype(float)


@lru_cache(maxsize=64)
def host(fn: Callable[..., Any], name: str) -> Host:
    """One Host for each function, so that its activations share kernels and compiled code."""
    return Host(fn, name)


def is_option(value: Any) -> bool:
    """Whether an argument is passed on as it is, and is no parameter."""
    return isinstance(value, bool | str | None)


def _plain(value: Any) -> Any:
    if is_option(value):
        return value
    return np.array(value) if np.ndim(value) else float(value)


def _where_defined(fn: Callable[[Any], Any], x: np.ndarray, name: str) -> np.ndarray:
    """Far out fn may overflow or leave its range, and is NaN there."""
    far = np.abs(x) > _REACH
    try:
        return _elementwise(fn, x, name)
    except InputError:
        if not far.any():
            raise
    values = np.full(x.shape, np.nan)
    if not far.all():
        values[~far] = _elementwise(fn, x[~far], name)
    for index in np.flatnonzero(far):
        with suppress(InputError):
            values[index] = _elementwise(fn, x[index : index + 1], name)[0]
    return values


def _elementwise(fn: Callable[[Any], Any], x: np.ndarray, name: str) -> np.ndarray:
    cause = None
    try:
        if (values := np.asarray(fn(x.copy()))).shape == x.shape:
            return values
    except Exception as error:
        # These only say that fn takes one number at a time.
        cause = None if re.search("ambiguous|scalar", str(error)) else error
    try:
        return np.array([fn(value) for value in x.tolist()])
    except Exception as error:
        cause = cause or error
    advice = ""
    if isinstance(cause, jax.errors.JAXTypeError):
        advice = "; write it with jax.numpy, or give it the traced value as a parameter"
    elif isinstance(cause, ValueError | ArithmeticError):
        advice = f"; it has to work for x from {x.min():.0f} to {x.max():.0f}"
    raise InputError(f"{name} fails with {first_line(cause)}{advice}.") from cause


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _through_callback(
    fn: Host, options: tuple[Any, ...], x: jax.Array, parameters: dict[str, jax.Array]
) -> jax.Array:
    def batch(x: np.ndarray, parameters: dict[str, np.ndarray]) -> np.ndarray:
        """Each vmap has added a leading axis, of length 1 where nothing varies along it."""
        x, parameters = jax.tree.map(np.asarray, (x, parameters))
        lead = x.ndim - 1
        varied = np.broadcast_shapes((1,) * lead, *(p.shape[:lead] for p in parameters.values()))
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, (*varied, 1)))
        values = np.full(x.shape, np.nan, x.dtype)
        for index in np.ndindex(varied):
            part = tuple(i if n > 1 else slice(None) for i, n in zip(index, varied, strict=True))
            each = {
                name: np.broadcast_to(p, varied + p.shape[lead:])[index]
                for name, p in parameters.items()
            }
            # Compiled code cannot raise, so the NaN shows in a status.
            with suppress(InputError):
                values[part] = fn(x[part].ravel(), **each, **dict(options)).reshape(x[part].shape)
        return values

    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(batch, result, x, parameters, vmap_method="expand_dims")


@_through_callback.defjvp
def _refuse_derivative(fn: Host, *_: Any) -> NoReturn:
    raise InputError(
        f"This needs the derivative of {fn._name}, which JAX cannot trace; write the function "
        "with jax.numpy (and jnp.where in place of if), or as a formula."
    )
