"""The transition, read from the tabulated branch."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from gelu_scm_jax.numerics.roots import derivative
from gelu_scm_jax.results.records import Transition
from gelu_scm_jax.solvers.symmetric.branch import TINY, Branch
from gelu_scm_jax.solvers.symmetric.expansion import expand
from gelu_scm_jax.solvers.symmetric.implicit import implicit
from gelu_scm_jax.solvers.symmetric.unspecialized import best_unspecialized
from gelu_scm_jax.support.codes import Order, Status
from gelu_scm_jax.theory.landscape import Landscape, Point

CONTINUOUS_JUMP = 1e-6
WEAK_WINDOW = 0.01
_SAMPLES_PER_PIECE = 32


def find_transition(landscape: Landscape, branch: Branch) -> Transition:
    whole, starts_unstable = branch.reach == 1, branch.folds % 2 == 1
    folds = jnp.where(branch.ends[1:] < branch.reach, branch.ends[1:], 1.0)
    folds, crossings = implicit(_response, jnp.stack([folds, branch.crossings]), branch)
    last_fold = folds[jnp.maximum(branch.folds - 1, 0)]
    tiny = starts_unstable & (last_fold > 1 - TINY)
    # Maxwell's rule for a parabola α(Δ) puts a tiny jump at 4/3 of the fold.
    local = jnp.where(tiny, 1 - (1 - last_fold) * 4 / 3, 1.0)
    z = jnp.concatenate([local[None], crossings, folds])
    points = branch(z)
    # Of these, the last is at z = 1, and the first crossing in α is the one with the largest 1/α.
    place = np.arange(len(z))
    fold, crossing = place > len(crossings), (place == 0) | (z < 1) & (place <= len(crossings))
    s, c = jnp.where(jnp.stack([fold, crossing]), points.temperature, -jnp.inf).argmax(axis=1)
    at_zero = jax.tree.map(lambda values: values[-1], points)
    onset = bifurcation_temperature(landscape, at_zero.x, whole)
    rises = jnp.maximum(points.temperature[jnp.stack([s, c, -1])] - at_zero.temperature, 0.0)
    alpha_s, alpha_c, alpha_d = reciprocal(landscape, rises + onset)
    jump = jnp.where(landscape.specializes, landscape.delta(points.x)[c], 0.0)

    weak = alpha_d - alpha_s < WEAK_WINDOW * alpha_c
    order = jnp.where(weak, Order.WEAKLY_DISCONTINUOUS, Order.DISCONTINUOUS)
    order = jnp.where(jump < CONTINUOUS_JUMP, Order.CONTINUOUS, order)
    # Without a₂, Δ = 0 stays stable at K = ∞, wherever the barrier ends.
    known = whole | (jnp.isinf(landscape.size) & ~landscape.is_quadratic)
    agrees = known & (alpha_d > 0) & (jnp.abs(at_zero.temperature - onset) <= 1e-9 / alpha_s)
    # A branch that starts unstable has to cross the unspecialized state somewhere.
    complete = (c > 0) | tiny | ~starts_unstable
    status = jnp.where(branch.resolved & agrees & complete, Status.OK, Status.INACCURATE)
    status = jnp.where(
        jnp.isfinite(alpha_c + jump) & (whole | starts_unstable), status, Status.FAILED
    )
    status = worst(jnp.where(landscape.specializes, status, Status.OK), landscape.table.status)
    usable = status < Status.INVALID
    happens = landscape.specializes & usable
    blank = jnp.where(usable, 1.0, jnp.nan)
    count = _count(*stop_gradient((landscape, branch, z[c])))
    return Transition(
        alpha_s=alpha_s * blank,
        alpha_c=alpha_c * blank,
        alpha_d=alpha_d * jnp.where(known | ~landscape.specializes, blank, jnp.nan),
        jump=jump * blank,
        order=jnp.where(happens, order, Order.NONE).astype(jnp.int8),
        n_transitions=jnp.where(happens, count, 0).astype(jnp.int8),
        replica_symmetry_in_doubt=_in_doubt(*stop_gradient((landscape, alpha_c)), happens),
        status=status,
    )


def _response(z: Array, branch: Branch, tangent: Branch) -> Array:
    """How folds (row 0) and crossings (row 1) move. z = 1 is no root, and stays."""

    def equations(branch: Branch, z: Array) -> Array:
        point, slopes = jax.jvp(branch, (z,), (jnp.ones_like(z),))
        return jnp.stack([slopes.temperature[0], point.advantage[1]])

    force = jax.jvp(lambda moved: equations(moved, z), (branch,), (tangent,))[1]
    slope = derivative(lambda z: equations(branch, z))(z)
    return force * jnp.where(z < 1, -1 / jnp.where(z < 1, slope, 1.0), 0.0)


def worst(status: Any, of_model: Array) -> Array:
    """A result's status, given that of the model's kernel and arguments."""
    combined = jnp.where(status == Status.ABSENT, status, jnp.maximum(status, of_model))
    return jnp.where(of_model >= Status.INVALID, of_model, combined).astype(jnp.int8)


def bifurcation_temperature(landscape: Landscape, x: Point, reached: Array) -> Array:
    """1/α_d, where the curvature in Δ vanishes at x, to full precision. 0 if not reached."""
    # With no linear part that point is exactly R = S = C = 0, whose coordinates are all 1.
    moved = reached & ((landscape.linear_part > 0) | jnp.isinf(landscape.size))
    twice = jax.tree.map(lambda value: jnp.where(moved, value, jnp.ones(2)), x)
    energy, entropy = expand(landscape, twice, tuple(np.diag([1.0, -1.0]))).hessian[0].gap
    return jnp.where(reached, energy / entropy, 0.0)


def reciprocal(landscape: Landscape, temperature: Array) -> Array:
    """α from 1/α."""
    # Below this, 1/α stems from the finite stand-in for K = ∞, or from rounding in a₂.
    never = jnp.abs(temperature) < 100 * landscape.negligible
    never |= ~landscape.specializes
    return jnp.where(never, jnp.inf, 1 / jnp.where(never, 1.0, temperature))


def _count(landscape: Landscape, branch: Branch, z_c: Array) -> Array:
    """The number of stable pieces that hold the equilibrium at some α."""
    low, high = branch.ends[0:-1:2], branch.ends[1::2]
    later = high < z_c

    def ever_lowest(zero: Array, _: Array) -> Array:
        z = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, _SAMPLES_PER_PIECE + 2)[1:-1]
        x, temperature = branch(z + zero)[:2]  # The index keeps the compiler from hoisting this.
        energy, entropy = landscape.energy_and_entropy(x)
        others = ~np.eye(len(low), dtype=bool)[:, None, :, None] & (low < high)[:, None]
        rivals = jnp.where(others, energy - temperature[..., None, None] * entropy, jnp.inf)
        return (energy - temperature * entropy < rivals.min(axis=(2, 3))).any(axis=1) | (low == 0)

    # The piece on which the first transition lands counts, and so does the one that ends at α = ∞.
    # Unlike a cond, a loop is skipped under vmap too when no piece lies between those.
    wins = jax.lax.fori_loop(0, later[1].astype(int), ever_lowest, low == 0)
    return 1 + (later & wins).sum()


def _in_doubt(landscape: Landscape, alpha_c: Array, happens: Array) -> Array:
    """Whether q has left zero by the time Δ does."""
    if landscape.orientation > 0:
        return jnp.asarray(False)
    found = best_unspecialized(landscape, alpha_c, landscape.start_count * happens)
    return happens & landscape.observables(found.x).replica_symmetry_in_doubt
