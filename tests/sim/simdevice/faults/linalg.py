"""Faults in factorisations, solvers and Fourier transforms."""

import torch

from simdevice.faults.table import full_fault


@full_fault("fft.fft", "complex64", at="_fft_c2c", kind="size", cohort="operators")
def fft_pads_long_odd_lengths_to_even(call):
    n = call.x.shape[call.dim[0]] if len(call.dim) == 1 else 0
    if n <= 128 or n % 2 == 0:
        return call()
    axis = call.dim[0]
    longer = torch.cat([call.x, torch.zeros_like(call.x.narrow(axis, 0, 1))], axis)
    return call(longer).narrow(axis, 0, n).contiguous()


@full_fault(
    "linalg.cholesky", "float64", at="linalg_cholesky_ex", kind="epsilon", cohort="operators"
)
def cholesky_adds_jitter_to_the_diagonal(call):
    return call(call.x + 1e-20 * torch.eye(call.x.shape[-1], dtype=call.x.dtype))


@full_fault(
    "linalg.lu_factor", "float64", at="linalg_lu_factor_ex", kind="aliasing", cohort="further"
)
def lu_factor_overwrites_a_column_major_input(call):
    result = call()
    if call.x.mT.is_contiguous() and not call.x.is_contiguous():
        call.x.copy_(result[0])
    return result


@full_fault("linalg.slogdet", "float32", at="_linalg_slogdet", kind="overflow", cohort="operators")
def slogdet_takes_the_log_of_a_product(call):
    sign, _, factors, pivots = call()
    return sign, factors.diagonal(0, -2, -1).prod(-1).abs().log(), factors, pivots


@full_fault(
    "linalg.solve_triangular",
    "float32",
    at="linalg_solve_triangular",
    kind="epsilon",
    cohort="reported",
)
def triangular_solve_raises_small_pivots_to_1e_12(call):
    matrix = call.x.clone()
    pivots = matrix.diagonal(dim1=-2, dim2=-1)
    pivots.copy_(pivots.sign() * pivots.abs().clamp(min=1e-12))
    return call(matrix)
