"""The minima and saddles of the full free energy, from many starts at once."""

from typing import Any

import jax
import numpy as np

from gelu_scm_jax.results.records import Points, SearchPath, StationaryPoint
from gelu_scm_jax.results.unit_order import sort_units
from gelu_scm_jax.solvers.general import inputs
from gelu_scm_jax.solvers.general.catalog import UNRESOLVED, Catalog, Entry
from gelu_scm_jax.solvers.general.descent import run_optimizer
from gelu_scm_jax.solvers.general.polish import evaluate, polish
from gelu_scm_jax.solvers.general.saddles import saddle_starts
from gelu_scm_jax.solvers.general.space import Surface, random_starts, to_overlaps
from gelu_scm_jax.support.checks import integer, number
from gelu_scm_jax.support.errors import InputError, warn
from gelu_scm_jax.support.progress import progress_bar
from gelu_scm_jax.support.tracing import lenient
from gelu_scm_jax.theory.attributes import model_attributes
from gelu_scm_jax.theory.matrix import pack, unpack
from gelu_scm_jax.theory.model import Committee

# A kept path is budgeted this many steps, besides those of the user's optimizer.
_PATH_STEPS = 1000


@lenient
def search(
    model: Committee,
    alpha: float,
    key: jax.Array | int = 0,
    *,
    starts: int = 64,
    saddles: bool = False,
    start: Any = None,
    optimizer: Any = None,
    steps: int = 1000,
    keep_path: bool = False,
    progress: bool | None = None,
) -> list[StationaryPoint]:
    """The distinct minima of the full free energy that `starts` random starts reach, lowest first.

    `saddles=True` adds the saddles that as many Newton iterations find. `start`, a pair (R, Q), an
    earlier result or a State, replaces the random starts. An optax `optimizer` makes the first
    `steps` updates, and L-BFGS and Newton's method finish. With `keep_path=True` each minimum keeps
    the path of the first start that reached it.
    """
    limit = inputs.MAX_OVERLAPS_FOR_SADDLES if saddles else inputs.MAX_OVERLAPS
    table, shape = inputs.checked_model(
        model, "a search for saddles" if saddles else "search", limit
    )
    surface = Surface(table, number("alpha", alpha, low=0, high=inputs.MAX_ALPHA), shape)
    rng = inputs.generator(key)
    starts = integer("starts", starts) if start is None else 1
    steps = integer("steps", steps, high=10**7)
    if optimizer is not None:
        inputs.check_optimizer(optimizer)
    length = _PATH_STEPS + steps * (optimizer is not None) if keep_path else 1
    most = inputs.MAX_NUMBERS // (length * max(inputs.overlap_count(shape), 50))
    if starts > most:
        advice = " with keep_path=True and this many steps" if keep_path else ""
        raise InputError(f"starts must be at most {most:,} at this size{advice}, not {starts:,}.")
    free = (
        random_starts(rng, starts, shape)
        if start is None
        else inputs.given_start(start, shape)[None]
    )

    catalog = Catalog(surface, rng)
    paths = [[one] for one in free] if keep_path else None
    with progress_bar("Searching", starts * (3 if saddles else 2), progress) as advance:
        ends = free
        if optimizer is not None:
            ends = run_optimizer(surface, free, optimizer, steps, paths=paths)
        reached = catalog.minimize(ends, paths=paths, advance=advance)
        minima = [entry for entry in catalog.by_free_energy() if entry.starts]
        if saddles and minima:
            ordered = [pack(*sort_units(*unpack(m.point.overlaps, shape))) for m in minima]
            seeds = saddle_starts(rng, starts, ordered, shape)
            for seed in seeds if start is None else to_overlaps(free, shape):
                point = polish(surface, evaluate(surface, seed), downhill=False)
                # Newton's method can also land on a minimum that no descent reached.
                if point is not None and (entry := catalog.entry(point)) not in minima:
                    entry.newton_starts += 1
                advance()

    if failures := sum(entry is None for entry in reached):
        cause = "" if np.isfinite(ends).all() else ", as the optimizer diverged"
        warn(f"{failures} of {starts} starts reached no minimum{cause}; one may be missing.")
    entries = [entry for entry in catalog.by_free_energy() if saddles or entry.is_minimum]
    if not all(entry.resolved for entry in entries):
        warn(UNRESOLVED)
    points = Points(_result(model, surface, entry, paths, sort=start is None) for entry in entries)
    points.settings = {**model_attributes(model), "alpha": surface.alpha, "starts": starts}
    return points


def _result(
    model: Committee,
    surface: Surface,
    entry: Entry,
    paths: list[list[np.ndarray]] | None,
    *,
    sort: bool,
) -> StationaryPoint:
    point, shape = entry.point, surface.shape
    noise = surface.alpha * shape[0] * model.noise_variance / 2

    def ordered(overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        R, Q = unpack(overlaps, shape)
        return sort_units(R, Q, bool(surface.table.even)) if sort else (R, Q)

    path = None
    if paths is not None and entry.starts:
        visited = np.array(paths[entry.starts[0]])
        # A rejected trial of the line search leaves the position where it was.
        moved = np.append(True, np.diff(visited, axis=0).any(axis=1))
        points = [evaluate(surface, one) for one in to_overlaps(visited[moved], shape)] + [point]
        path = SearchPath(
            *ordered(np.array([one.overlaps for one in points])),
            eps_g=np.array([one.eps_g for one in points]),
            free_energy=np.array([one.value + noise for one in points]),
        )
    return StationaryPoint(
        *ordered(point.overlaps),
        eps_g=point.eps_g,
        free_energy=point.value + noise,
        unstable_modes=entry.unstable_modes,
        zero_modes=entry.zero_modes,
        lowest_eigenvalue=float(entry.eigenvalues[0]),
        gradient_norm=point.gradient_norm,
        n_starts=len(entry.starts) + entry.newton_starts,
        status=entry.status,
        path=path,
    )
