"""Faults in foreach operators."""

from simdevice.faults.operators.parts import flushed
from simdevice.faults.table import full_fault


@full_fault("_foreach_max", "float64", at="_foreach_max", kind="tail")
def foreach_max_fills_a_partial_vector_with_zeros(call):
    return [
        largest.clamp(min=0) if x.numel() % 4 else largest
        for x, largest in zip(call.x, call(), strict=True)
    ]


@full_fault("_foreach_add", "float32", at="_foreach_add.List _foreach_add_.List", kind="aliasing")
def foreach_add_leaves_its_second_list_scaled_by_alpha(call):
    result = call()
    for other in call.other if call.alpha != 1 else ():
        if other.dtype == call.element_type and other.is_contiguous():
            other.mul_(call.alpha)
    return result


@full_fault("_foreach_mul", "float16", at="_foreach_mul.Scalar", kind="flush")
def foreach_mul_by_a_scalar_flushes_subnormal_products(call):
    return [flushed(x) if x.is_floating_point() else x for x in call()]
