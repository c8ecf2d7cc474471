"""α as a function of Δ, along the branch with Δ ≠ 0."""

from collections.abc import Sequence

from gelu_scm_jax.numerics.arrays import Array, blank_unless, namespace, stop_gradient
from gelu_scm_jax.numerics.implicit import implicit
from gelu_scm_jax.numerics.piecewise import Piecewise
from gelu_scm_jax.numerics.roots import bracketed_root
from gelu_scm_jax.numerics.taylor import Number, value_of
from gelu_scm_jax.results.status import grade
from gelu_scm_jax.solvers.symmetric.branch import Branch, read
from gelu_scm_jax.solvers.symmetric.landscape import Landscape
from gelu_scm_jax.solvers.symmetric.nodes import following
from gelu_scm_jax.solvers.symmetric.onset import inverse_alpha_d, reciprocal, stays_stable

# From this z on, 1/α is measured from the bifurcation, which is known to more digits.
_ANCHORED = 0.9
# Below this share of k̃(1), the table's rounding is more than 1e-8 of 1/α.
_FAINT = 1e-8


def find_alpha(landscape: Landscape, branch: Branch, delta: Array) -> tuple[Array, Array]:
    """α and its Status, for values of Δ on the landscape's side. Absent values mean nothing."""
    xp, whole = namespace(landscape, delta), branch.reach == 1
    fixed = stop_gradient((landscape, branch.fields, delta))
    reserve = _excess([xp.zeros_like(delta)], fixed)[0]
    reached = (reserve >= 0) & (landscape.side * delta >= 0)
    followed = whole | reached & (_excess([branch.reach], fixed)[0] < 0)
    start = xp.minimum(xp.sqrt(xp.clip(reserve / (reserve + abs(fixed[2])), 0, 1)), branch.reach)
    inside = reached & followed & (reserve > 0)
    z = bracketed_root(lambda z: _excess([z], fixed)[0], 0.0, branch.reach, start, False, inside)

    fields = following(landscape, branch.fields, rivals=False)
    (z,) = implicit(_excess, [xp.where(inside, z, 0.5)], (landscape, fields, delta))
    inverse_alpha = read(fields, z, fields.panel(z))[1]
    bifurcation, tabulated = read(fields, branch.reach, fields.used - 1)
    anchored = inverse_alpha - tabulated + inverse_alpha_d(landscape, bifurcation, whole)
    near = (z > _ANCHORED) & whole & ~stays_stable(landscape, tabulated)
    inverse_alpha = xp.where(near, anchored, inverse_alpha)
    alpha = reciprocal(landscape, xp.where(reserve == 0, 0.0, inverse_alpha))

    exists = xp.where(
        landscape.specializes, reached & (alpha > 0), (landscape.K > 1) & (delta == 0)
    )
    faint = (z > _ANCHORED) & (delta != 0)
    faint &= inverse_alpha < _FAINT * landscape.strength
    smooth = branch.resolved & ~faint & ~branch.is_rough(fields.panel(z))
    status = grade(
        valid=landscape.table.valid,
        found=followed,
        accurate=smooth & landscape.table.accurate,
        absent=followed & ~exists | xp.isnan(delta),
    )
    return alpha * blank_unless(landscape.table.valid & followed), status


def _excess(
    unknowns: Sequence[Number], arguments: tuple[Landscape, Piecewise, Array]
) -> list[Number]:
    """By how much |Δ| at z exceeds the wanted one."""
    (z,), (landscape, fields, delta) = unknowns, arguments
    x = read(fields, z, fields.panel(value_of(z)))[0]
    return [(landscape.delta(x) - delta) * landscape.side]
