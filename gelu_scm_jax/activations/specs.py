"""Spec strings: `gelu:gamma=1,mu=0.5`, `jax.nn.mish`, `mix(gelu;erf):weight=0.3`."""

import inspect
import itertools
import json
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax

from gelu_scm_jax.activations.base import Activation, argument_name, keyword_defaults
from gelu_scm_jax.activations.builtin import BUILTINS, MAX_DEPTH, mix
from gelu_scm_jax.activations.custom import custom, first_line, named_custom, refreshed
from gelu_scm_jax.activations.polynomial import hermite
from gelu_scm_jax.support.errors import InputError, choose

ActivationLike = Activation | str | Callable[..., Any]
MAX_LENGTH = 10**5


def activation(spec: ActivationLike) -> Activation:
    """The activation that a built-in name or a dotted import path, with its parameters, names.

    An Activation passes through, and a bare function goes to `custom`.
    """
    if isinstance(spec, Activation):
        # A batch of parameters that is meant for vmap cannot be traced as one function.
        with suppress(InputError):
            return refreshed(spec)
        return spec
    if not isinstance(spec, str):
        return spec() if _makes_builtin(spec) else custom(spec)
    return _parsed(spec, imports=True)


def builtin_activation(spec: str) -> Activation:
    """For text from a file: a spec of built-ins alone, for which nothing is imported or called."""
    return _parsed(spec, imports=False)


def _parsed(spec: str, *, imports: bool) -> Activation:
    depths = itertools.accumulate((c in "([") - (c in ")]") for c in spec)
    if len(spec) > MAX_LENGTH or max(depths, default=0) > MAX_DEPTH:
        raise InputError(
            f"A spec may have {MAX_LENGTH:,} characters and {MAX_DEPTH} levels of brackets."
        )
    head, *tail = _split(spec, ":")
    head, settings = head.strip(), _settings(":".join(tail), spec)
    if "(" in head or "=" in head or head.lower() == "mix":
        name, _, inside = head.removesuffix(")").partition("(")
        parts = _split(inside, ";")
        if name.strip().lower() != "mix" or len(parts) != 2 or not head.endswith(")"):
            raise InputError(
                f"Cannot read {spec!r}; write it like gelu:gamma=1 or mix(gelu;erf):weight=0.5."
            )
        first, second = (_parsed(part, imports=imports) for part in parts)
        return mix(first, second).replace(settings)
    if "." in head and imports:
        return _imported(head, settings)
    name = head.lower().replace("-", "_")
    if name == "hermite":
        if not settings:
            raise InputError("hermite needs its series, as in hermite:coefficients=[0,1,0.5].")
        (_, series), *others = settings.items()
        return hermite(series).replace(dict(others))
    if name not in BUILTINS and callable(getattr(jax.nn, name, None)):
        raise InputError(f"{head!r} is not built in; did you mean 'jax.nn.{name}'?")
    return BUILTINS[choose(head, BUILTINS, "activation")]().replace(settings)


def _makes_builtin(fn: Any) -> bool:
    return any(fn is make for make in BUILTINS.values())


def _split(text: str, separator: str) -> list[str]:
    """Split at the separators that stand outside parentheses and brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _settings(text: str, spec: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for item in filter(str.strip, _split(text, ",")):
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise InputError(
                f"Cannot read {item.strip()!r} in {spec!r}; write name=value, or module.function."
            )
        if name.lower() in map(str.lower, settings):
            raise InputError(f"{spec!r} sets {name} twice.")
        settings[name] = value
        if value.startswith("["):
            with suppress(ValueError):
                settings[name] = json.loads(value)
    return settings


def _imported(path: str, settings: dict[str, Any]) -> Activation:
    target = _resolve(path)
    if not callable(target):
        raise InputError(f"{path} is a {type(target).__name__}, not a function of x.")
    if isinstance(target, Activation) or _makes_builtin(target):
        return activation(target).replace(settings)
    defaults = keyword_defaults(target)
    settings = {argument_name(target, path, name): value for name, value in settings.items()}
    for name, default in defaults.items():
        if default is inspect.Parameter.empty and name not in settings:
            raise InputError(f"{path} needs a value for {name}, as in {path}:{name}=1.")
    parameters = {name: _value(name, text, defaults.get(name)) for name, text in settings.items()}
    return named_custom(path, target, None, parameters)


def _resolve(path: str) -> Any:
    parent, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(parent)
        if hasattr(owner, name):
            return getattr(owner, name)
    except Exception as error:
        raise InputError(f"Cannot import the activation {path!r} ({first_line(error)}).") from error
    functions = [key for key, value in inspect.getmembers(owner, callable) if key[0] != "_"]
    return getattr(owner, choose(name, functions, f"{parent} function"))


def _value(name: str, text: Any, default: Any) -> Any:
    if isinstance(default, str) or isinstance(text, list):
        return text
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{name} must be a number, true or false, not {text!r}.") from None
