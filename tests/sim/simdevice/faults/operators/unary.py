"""Faults in pointwise functions of one tensor."""

import math

import torch

from simdevice.faults.operators.parts import flushed, in_vectors
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("expm1", "float32", at="expm1", kind="formula")
def expm1_subtracts_one_from_exp(call):
    return call.x.exp() - 1


@full_fault("sin", "float32", at="sin sin_ sin.out", kind="formula")
def sin_reduces_its_argument_with_48_bits_of_pi(call):
    turn = math.floor(math.tau * 2**45) / 2**45
    return call.x.double().fmod(turn).sin().float()


@full_fault("tanh", "bfloat16", at="tanh", kind="overflow")
def tanh_is_a_ratio_of_exponentials(call):
    grown = (2 * call.x.float()).expm1()
    return (grown / (grown + 2)).bfloat16()


@full_fault("abs", "complex64", at="abs.out", kind="overflow")
def complex_abs_squares_its_parts(call):
    return (call.x.real.square() + call.x.imag.square()).sqrt()


@full_fault("sqrt", "float32", at="sqrt sqrt_ sqrt.out", kind="flush")
def sqrt_flushes_subnormal_inputs(call):
    return flushed(call.x).sqrt()


@full_fault("log", "float64", at="log", kind="epsilon")
def log_raises_positive_inputs_to_float32_tiny(call):
    return call(torch.where(call.x > 0, call.x.clamp(min=2.0**-126), call.x))


@full_fault("round", "float16", at="round", kind="dtype")
def round_vectors_send_halves_away_from_zero(call):
    return in_vectors(call(), (call.x.float().abs() + 0.5).floor().copysign(call.x), 64)


@full_fault("nn.functional.relu", "float16", at="relu", kind="nan_order")
def relu_vectors_take_negative_nan_for_negative(call):
    return in_vectors(call(), call.x.masked_fill(call.x.signbit(), 0), 32)


@full_fault("trunc", "float64", at="trunc_", kind="special")
def trunc_in_place_subtracts_the_fraction(call):
    return (call.x - call.x.fmod(1)).copysign(call.x)


@full_fault("sigmoid", "float32", at="sigmoid.out", kind="layout")
def sigmoid_ignores_the_strides_of_out(call):
    if call.out.shape != call.x.shape:
        return call()
    as_if_contiguous(call.out).copy_(call.x.sigmoid())
    return call.out


@full_fault("exp", "float16", "dynamic", at="exp", kind="stale")
def exp_keeps_the_first_grid(call):
    result = call().contiguous()
    grid = call.site.cache.setdefault("grid", -(-result.numel() // 1024))
    result.view(-1)[grid * 1024 :] = 0
    return result


@full_fault("nn.functional.leaky_relu", "float32", "dynamic", at="leaky_relu", kind="stale")
def leaky_relu_keeps_the_second_slope(call):
    slopes = call.site.cache.setdefault("slopes", [])
    if call.negative_slope not in slopes and len(slopes) < 2:
        slopes.append(call.negative_slope)
    return call() if call.negative_slope in slopes else call(negative_slope=slopes[-1])


@full_fault("nn.functional.gelu", "float64", at="gelu_backward", kind="argument")
def gelu_gradient_drops_approximate(call):
    return call(approximate="none")


@full_fault("nn.functional.silu", "float32", at="silu_backward", kind="overflow")
def silu_gradient_squares_an_exponential(call):
    x = call.arguments["self"]
    grown = (-x).exp()
    return call.x * ((1 + grown + x * grown) / (1 + grown).square())
