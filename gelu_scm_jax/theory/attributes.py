"""A model as the attributes of a result, and back."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from gelu_scm_jax.activations.specs import ActivationLike, builtin_activation
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.theory.model import Committee
from gelu_scm_jax.theory.networks import Teacher

_TEACHER_ARRAYS = ("teacher_overlaps", "teacher_output_weights", "teacher_biases")
_ARRAYS = (*_TEACHER_ARRAYS, "output_weights")


def model_settings(model: Committee) -> dict[str, Any]:
    """The whole model in strings, numbers and lists. Optional parts appear only if given."""
    teacher = model.teacher
    arrays = (teacher.overlaps, teacher.output_weights, teacher.biases, model.output_weights)
    optional = {
        # `teacher` is the name of a dimension.
        "teacher_activation": None if teacher.g is None else teacher.g.spec,
        **{name: np.asarray(array).tolist() for name, array in zip(_ARRAYS, arrays, strict=True)},
        "learn": list(model.learn) or None,
        "prior_variance": np.asarray(model.prior_variance).tolist(),
    }
    return {
        "activation": model.g.spec,
        "K": model.K,
        "M": model.K if model.M is None else model.M,
        "beta": float(model.beta),
        "noise_variance": float(model.noise_variance),
        "method": model.method,
        **{name: value for name, value in optional.items() if value is not None},
    }


def model_attributes(model: Committee) -> dict[str, Any]:
    """The model as attributes of a Dataset.

    K and M are strings, since JSON has no infinity. Arrays are JSON text, since NetCDF has no
    matrices among its attributes, and reads a list of one number as that number.
    """
    settings = model_settings(model)
    as_text: dict[str, Any] = {"K": str, "M": str, "learn": ",".join}
    as_text |= dict.fromkeys(_ARRAYS, json.dumps)
    return settings | {n: write(settings[n]) for n, write in as_text.items() if n in settings}


def model_from_attributes(
    saved: Mapping[Any, Any], g: ActivationLike | None = None, teacher: ActivationLike | None = None
) -> Committee:
    """The inverse of `model_attributes`. `g` and `teacher` replace the saved activations.

    A result may come from anyone, so nothing that it names is imported.
    """
    try:
        arrays = {name: json.loads(saved[name]) for name in _ARRAYS if name in saved}
        K, M = float(saved["K"]), float(saved["M"])
        spec, beta, noise, method = (
            saved[name] for name in ("activation", "beta", "noise_variance", "method")
        )
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError("The result's attributes do not describe one whole model.") from None
    g = _rebuilt(spec, "--activation") if g is None else g
    if teacher is None and "teacher_activation" in saved:
        teacher = _rebuilt(saved["teacher_activation"], "--teacher")
    parts: list[Any] = [teacher, *map(arrays.get, _TEACHER_ARRAYS)]
    return Committee(
        g,  # type: ignore[arg-type]
        K,
        int(M) if M.is_integer() else None,
        beta,
        noise,
        method=method,
        teacher=Teacher(*parts),
        output_weights=arrays.get("output_weights"),
        learn=saved.get("learn", ()),
        prior_variance=saved.get("prior_variance"),
    )


def _rebuilt(spec: Any, option: str) -> ActivationLike:
    try:
        return builtin_activation(str(spec))
    except InputError:
        raise InputError(
            f"The activation {spec!r} is not built in, so it is not taken from a result; "
            f"pass model= or theory=False, or give the command {option}."
        ) from None
