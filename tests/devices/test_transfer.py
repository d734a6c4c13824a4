"""Values reach a device and come back with the same bits."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.devices.transfer import download, upload
from conformance.numerics.dtypes import BFLOAT16, COMPLEX32, FLOAT4_PAIR, FLOAT8S, FLOAT16, RARE
from conformance.numerics.expected import exactly, identical

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


@seeded
@given(st.sampled_from([FLOAT16, BFLOAT16]), st.floats(width=32))
def test_rounding_and_transfer_agree_with_torch(dtype, value):
    ours = dtype.round(np.array([value]))
    theirs = torch.tensor([value]).to(getattr(torch, dtype.name))
    assert exactly(ours, dtype).accepts(download(theirs)).all()
    assert exactly(ours, dtype).accepts(download(upload(ours, dtype, torch.device("cpu")))).all()


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_every_16_bit_pattern_travels_as_torch_reads_it(dtype):
    bits = np.arange(2**16, dtype=np.uint16)
    theirs = torch.tensor(bits.view(np.int16)).view(getattr(torch, dtype.name))
    values = download(theirs)
    assert identical(values, theirs.float().numpy()).all()
    assert not download(torch._efficientzerotensor(3, dtype=theirs.dtype)).any()  # sgn's gradient
    back = upload(values, dtype, torch.device("cpu"))
    assert (back.view(torch.int16) == theirs.view(torch.int16))[~theirs.isnan()].all()
    assert back.isnan().equal(theirs.isnan())
    assert back.signbit().equal(theirs.signbit())
    assert upload(values, dtype, back.device).resize_(2**17).numel() == 2**17


@pytest.mark.parametrize("dtype", [*FLOAT8S, FLOAT4_PAIR], ids=str)
def test_every_byte_travels_unchanged(dtype):
    codes = torch.arange(256, dtype=torch.uint8).reshape(16, 16).T
    theirs = codes.view(getattr(torch, dtype.name))
    values = download(theirs)
    assert identical(values, (theirs.float() if dtype.is_float else codes).numpy()).all()
    back = upload(values, dtype, torch.device("cpu"))
    assert (back.dtype, back.itemsize) == (theirs.dtype, dtype.itemsize)
    assert back.view(torch.uint8).equal(codes)
    assert download(upload(values[3, 4], dtype, back.device)) == values[3, 4]


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", RARE, ids=str)
def test_the_limits_of_a_rare_dtype_travel(dtype):
    limits = [complex(-65504, 2**-24), 1j] if dtype is COMPLEX32 else list(dtype.limits)
    tensor = upload(np.array(limits, dtype.host), dtype, torch.device("cpu"))
    assert tensor.itemsize == dtype.itemsize
    assert tensor.tolist() == download(tensor).tolist() == limits
