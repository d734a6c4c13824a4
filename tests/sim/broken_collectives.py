"""Plants faults in torch.distributed. The file that $FAULT_FILE names lists the active ones."""

import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist

FAULTS = {}  # by name: the function to replace, its stand-in, and the case that must catch it
_REFUSED = []


def fault(function, check, dtype="float32", op=None):
    def register(stand_in):
        case = f"{check}[{op or function}-{dtype}-eager]"
        FAULTS[stand_in.__name__] = function, stand_in, case
        return stand_in

    return register


def start():
    for name, (function, stand_in, _) in FAULTS.items():
        if not hasattr(dist, function):  # its name before torch 2.13
            function = function.replace("_single", "_tensor")
        setattr(dist, function, _switched(name, getattr(dist, function), stand_in))


def _switched(name, real, stand_in):
    def call(*args, **kwargs):
        is_active = name in Path(os.environ["FAULT_FILE"]).read_text().split()
        return stand_in(real, *args, **kwargs) if is_active else real(*args, **kwargs)

    return call


@fault("broadcast", "moves", "int8")
def drops_the_remainder(real, x, *args, **kwargs):
    return real(x[: len(x) // 2 * 2], *args, **kwargs)


@fault("all_gather", "moves", "bfloat16")
def quiets_nans(real, outputs, *args, **kwargs):
    real(outputs, *args, **kwargs)
    outputs[0][outputs[0].isnan()] = torch.nan


@fault("recv", "moves", op="send")
def writes_past_the_end(real, x, *args):
    real(x, *args)
    x.as_strided((len(x) + 1,), (1,))[-1] = 0


@fault("all_reduce", "reduces", "int64")
def sums_in_float64(real, x, *args, **kwargs):
    real(x, *args, **kwargs)
    x.copy_(x.double())


@fault("all_reduce", "reduces")
def has_no_product(real, x, op, *args, **kwargs):
    if op == dist.ReduceOp.PRODUCT:
        raise RuntimeError("PRODUCT is not supported")
    return real(x, op, *args, **kwargs)


@fault("all_reduce", "complex_numbers", "complex64")
def conjugates(real, x, *args, **kwargs):
    real(x.conj_physical_(), *args, **kwargs)


@fault("broadcast", "optional_dtypes", "uint8")
def ignores_int16(real, x, *args, **kwargs):
    return None if x.dtype is torch.int16 else real(x, *args, **kwargs)


@fault("broadcast", "optional_dtypes", "uint8")
def ignores_e8m0(real, x, *args, **kwargs):
    return None if x.dtype is torch.float8_e8m0fnu else real(x, *args, **kwargs)


@fault("all_reduce", "optional_dtypes", "uint8")
def sums_uint64_as_float64(real, x, *args, **kwargs):
    through = torch.float64 if x.dtype is torch.uint64 else torch.int64
    return _sum_unsigned(through, real, x, *args, **kwargs)


@fault("all_reduce", "optional_dtypes", "uint8")
def sums_unsigned_rightly(real, x, *args, **kwargs):
    return _sum_unsigned(torch.int64, real, x, *args, **kwargs)


def _sum_unsigned(through, real, x, *args, **kwargs):
    if x.dtype not in (torch.uint16, torch.uint32, torch.uint64):
        return real(x, *args, **kwargs)
    real(total := x.to(through), *args, **kwargs)
    x.copy_(total)
    return None


@fault("all_reduce", "rounds")
def sends_bfloat16(real, x, *args):
    real(x.copy_(x.bfloat16()), *args)


@fault("all_reduce", "rounds", "float64")
def ranks_differ_in_the_last_bit(real, x, *args):
    real(x, *args)
    if dist.get_rank():
        x[0] = x[0].nextafter(x[0] * 2)


@fault("all_reduce", "special_values")
def saturates(real, x, *args):
    real(x.nan_to_num_(nan=torch.nan), *args)


@fault("broadcast", "large")
def stops_at_16_mib(real, x, *args, **kwargs):
    return real(x[: 2**22], *args, **kwargs)


@fault("all_gather", "views")
def aligns_its_input(real, outputs, x, *args, **kwargs):
    return real(outputs, x.as_strided(x.shape, x.stride(), 256), *args, **kwargs)


@fault("all_to_all_single", "uneven_splits")
def skips_a_call_with_an_empty_part(real, output, x, into, out_of, *args, **kwargs):
    has_empty_part = out_of and 0 in into + out_of
    return real(output.clone() if has_empty_part else output, x, into, out_of, *args, **kwargs)


@fault("broadcast", "subgroups")
def takes_the_first_member_for_the_root(real, x, root, group, **kwargs):
    return real(x, group=group, src=dist.get_global_rank(group, 0), **kwargs)


@fault("all_reduce", "asynchronous")
def loses_the_handle(real, *args, **kwargs):
    real(*args, **kwargs)


@fault("barrier", "waits_for_all")
def does_not_wait(real, async_op):
    return None


@fault("all_gather_object", "objects")
def reverses_the_ranks(real, outputs, sent):
    real(outputs, sent)
    outputs.reverse()


@fault("reduce_scatter_single", "training_step", op="fully_shard")
def sums_where_it_should_average(real, *args, **kwargs):
    return real(*args, **kwargs | {"op": dist.ReduceOp.SUM})


@fault("gather", "optional_dtypes", "uint8")
def stops_after_a_refusal(real, x, *args, **kwargs):
    if x.dtype.is_complex:
        _REFUSED.append(x.dtype)
        raise TypeError("no such dtype")
    return None if _REFUSED else real(x, *args, **kwargs)


@fault("gather", "moves")
def raises_on_one_rank(real, *args, **kwargs):
    if dist.get_rank() == 1:
        raise RuntimeError("the link is down")
    return real(*args, **kwargs)


@fault("scatter", "moves")
def crashes(real, *args, **kwargs):
    if dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGSEGV)
    return real(*args, **kwargs)


@fault("reduce", "reduces")
def hangs(real, *args, **kwargs):
    time.sleep(3600 * dist.get_rank())
    return real(*args, **kwargs)
