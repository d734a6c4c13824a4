"""References for one step of each optimizer, following the pseudocode in torch.optim's docs.

The single-tensor and foreach implementations run separate ops, so each step rounds to the dtype.
"""

from __future__ import annotations

from dataclasses import replace

from conformance.numerics.approx import Approx, exact
from conformance.numerics.operand import Operand
from conformance.numerics.references.elementwise import interpolate


def _chained(x: Operand) -> Approx:
    return exact(x, precision=x.dtype)


def _by_kind(per_parameter: list[list[Approx]]) -> list[Approx]:
    """Reorder the results like the arguments: all the parameters first, then each kind of state."""
    return [tensor for kind in zip(*per_parameter, strict=True) for tensor in kind]


def adam(
    params: list[Operand],
    grads: list[Operand],
    exp_avgs: list[Operand],
    exp_avg_sqs: list[Operand],
    max_exp_avg_sqs: list[Operand],
    steps: list[Operand],
    *,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    amsgrad: bool,
    maximize: bool,
    foreach: bool,
    fused: bool,
    decoupled: bool = False,
) -> list[Approx]:
    def step_one(i: int) -> list[Approx]:
        scalar = exact(params[i]).constant
        p, g = _chained(params[i]), _chained(grads[i])
        t = float(steps[i].values) + 1
        if maximize:
            g = -g
        if decoupled:
            p = p * (1 - scalar(lr) * weight_decay).stored()
        elif weight_decay:
            g = g + p * weight_decay
        m = interpolate(_chained(exp_avgs[i]), g, (1 - scalar(beta1)).stored())
        v = _chained(exp_avg_sqs[i]) * beta2 + g * g * (1 - scalar(beta2)).stored()
        peak = v.maximum(_chained(max_exp_avg_sqs[i])) if amsgrad else v
        denominator = peak.sqrt() / (1 - scalar(beta2) ** t).sqrt().stored() + eps
        p = p - m / denominator * (scalar(lr) / (1 - scalar(beta1) ** t)).stored()
        count = replace(exact(steps[i]), value=exact(steps[i]).value + 1)
        return [p, m, v, *([peak] if amsgrad else []), count]

    return _by_kind([step_one(i) for i in range(len(params))])


def sgd(
    params: list[Operand],
    grads: list[Operand],
    buffers: list[Operand | None],
    *,
    lr: float,
    momentum: float,
    dampening: float,
    weight_decay: float,
    nesterov: bool,
    maximize: bool,
    foreach: bool,
    fused: bool,
) -> list[Approx]:
    def step_one(param: Operand, grad: Operand, buffer: Operand | None) -> list[Approx]:
        p = _chained(param)
        g = -_chained(grad) if maximize else _chained(grad)
        if weight_decay:
            g = g + p * weight_decay
        if buffer is None:
            return [p - g * lr]
        velocity = _chained(buffer) * momentum + g * (1 - exact(param).constant(dampening)).stored()
        g = g + velocity * momentum if nesterov else velocity
        return [p - g * lr, velocity]

    return _by_kind([step_one(*each) for each in zip(params, grads, buffers, strict=True)])
