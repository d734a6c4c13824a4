"""Canonical forms: functions that turn a non-unique result into tensors that are unique.

Each takes the result and then the call's arguments, and works on the CPU. Reproducers copy them, so
they use nothing but torch and each other. A canonical form's docstring is printed in failure
messages after "the outputs judged:", which is why it is a phrase and not a sentence.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

Tensors = list[Tensor]


# Flattens any result, Python scalars included, into a list of CPU tensors.
def tensors(result: Any, *args: Any, **kwargs: Any) -> Tensors:
    if isinstance(result, (list, tuple)):
        return [tensor for item in result for tensor in tensors(item)]
    if isinstance(result, float):
        return [torch.tensor(result, dtype=torch.float64)]
    if isinstance(result, complex):
        return [torch.tensor(result, dtype=torch.complex128)]
    return [] if result is None else [torch.as_tensor(result).detach().cpu()]


def wide(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def first(result: Any, *args: Any, **kwargs: Any) -> Tensors:
    """only the first, since the others are specific to each backend"""
    return tensors(result)[:1]


def ascending(result: Any, *args: Any, **kwargs: Any) -> Tensors:
    """the result's elements in ascending order"""
    return [wide(result).flatten().sort().values]


# Gathers the elements of x that the indices point at.
def picked(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    x, indices = x.detach().cpu(), indices.cpu()
    if indices.ndim < x.ndim:
        return x.gather(dim, indices.unsqueeze(dim)).squeeze(dim)
    return x.gather(dim, indices)


# Counts the indices that occur again in the same row.
def repeats(indices: Tensor, dim: int) -> Tensor:
    return (torch.atleast_1d(indices.cpu()).sort(dim).values.diff(dim=dim) == 0).sum()


def selected(result: Any, x: Tensor, dim: int = -1, *args: Any, **kwargs: Any) -> Tensors:
    """the values, and the elements that the indices point at"""
    if torch.is_tensor(result):
        return tensors(result)
    return [result[0].detach().cpu(), picked(x, dim, result[1])]


def kth_selected(
    result: Any, x: Tensor, k: int, dim: int = -1, *args: Any, **kwargs: Any
) -> Tensors:
    """the values, and the elements that the indices point at"""
    return selected(result, x, dim)


def modal(result: Any, x: Tensor, dim: int = -1, *args: Any, **kwargs: Any) -> Tensors:
    """how often each returned value occurs, whether the indices point at it, and zeros like it"""
    values, pointed_at = selected(result, x, dim)
    kept = values.unsqueeze(dim) if values.ndim < x.ndim else values
    return [(x.cpu() == kept).sum(dim), values == pointed_at, torch.zeros_like(values)]


def ordered(result: Any, x: Tensor, dim: int = -1, *args: Any, **kwargs: Any) -> Tensors:
    """any values, the elements that the indices point at, and how many indices repeat"""
    *values, indices = tensors(result)
    return [*values, picked(x, dim, indices), repeats(indices, dim)]


def top(
    result: Any, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Tensors:
    """the values, the elements that the indices point at, and how many indices repeat"""
    values, indices = tensors(result)
    if not sorted:
        values, order = values.sort(dim, descending=largest)
        indices = indices.gather(dim, order)
    return ordered((values, indices), x, dim)


def pooled(result: Any, x: Tensor, dims: int) -> Tensors:
    values, *indices = tensors(result)
    planes = x.detach().cpu().flatten(-dims)
    return [values, *(planes.gather(-1, each.flatten(-dims)) for each in indices)]


def pooled_1d(result: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensors:
    """the values, and the elements that any indices point at"""
    return pooled(result, x, 1)


def pooled_2d(result: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensors:
    """the values, and the elements that any indices point at"""
    return pooled(result, x, 2)


def pooled_3d(result: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensors:
    """the values, and the elements that any indices point at"""
    return pooled(result, x, 3)


def singular(result: Any, a: Tensor, *args: Any, **kwargs: Any) -> Tensors:
    """the singular values, the product of the factors, and their Gram matrices"""
    u, s, v = map(wide, result)
    v = v.mH if hasattr(result, "Vh") else v
    k = s.shape[-1]
    product = (u[..., :k] * s.unsqueeze(-2)) @ v[..., :k].mH
    return [result[1].cpu(), *(t.to(a.dtype) for t in (product, u.mH @ u, v.mH @ v))]


def hermitian_eigen(result: Any, a: Tensor, *args: Any, **kwargs: Any) -> Tensors:
    """the eigenvalues, the product of the factors, and the vectors' Gram matrix"""
    values, vectors = map(wide, result)
    product = (vectors * values.unsqueeze(-2)) @ vectors.mH
    return [result[0].cpu(), *(t.to(a.dtype) for t in (product, vectors.mH @ vectors))]


def spectrum(result: Any, a: Tensor) -> Tensors:
    """the eigenvalues' real and imaginary parts, each in ascending order"""
    return [part.sort().values for part in (result.cpu().real, result.cpu().imag)]


def eigen(result: Any, a: Tensor) -> Tensors:
    """the eigenvalues' sorted real and imaginary parts, the vectors' norms, and A + A V - V L"""
    values, vectors = map(wide, result)
    matrix = wide(a).to(vectors.dtype)
    shifted = matrix + matrix @ vectors - vectors * values.unsqueeze(-2)
    lengths = torch.linalg.vector_norm(vectors, dim=-2)
    return [*spectrum(result[0], a), *(t.to(result[0].dtype) for t in (lengths, shifted))]


def orthogonal(result: Any, a: Tensor, *args: Any, **kwargs: Any) -> Tensors:
    """the product of Q and R, Q's Gram matrix, and the magnitudes of R"""
    q, r = map(wide, result)
    products = (q @ r, q.mH @ q) if q.ndim > 1 else ()
    return [t.to(a.dtype) for t in (*products, r.abs())]


def reflected(result: Any, a: Tensor) -> Tensors:
    """the product of the Q and the R that the result encodes"""
    packed, tau = map(wide, result)
    k = tau.shape[-1]
    q = torch.linalg.householder_product(packed[..., :k], tau)
    return [(q @ packed[..., :k, :].triu()).to(a.dtype)]


def triangular(result: Any, a: Tensor, *args: Any, **kwargs: Any) -> Tensors:
    """the product of P, L and U, and what lies outside their triangles"""
    p, lower, upper = map(wide, result)
    product = p @ lower @ upper if p.numel() else lower @ upper
    return [t.to(a.dtype) for t in (product, lower.triu(), upper.tril(-1))]


def packed_triangular(result: Any, a: Tensor, *args: Any, **kwargs: Any) -> Tensors:
    """the product of the P, L and U that the result encodes"""
    return triangular(torch.lu_unpack(wide(result[0]), result[1].cpu()), a)[:1]


def symmetric(result: Any, a: Tensor, hermitian: bool = False, **kwargs: Any) -> Tensors:
    """the solution of A X = A, computed from the returned factors"""
    solution = torch.linalg.ldl_solve(
        wide(result[0]), result[1].cpu(), wide(a), hermitian=hermitian
    )
    return [solution.to(a.dtype)]
