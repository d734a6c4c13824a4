"""The products that the CPU lacks: block-wise, MX and NVFP4 scales, and int4 weights.

They share no code with the kit's references, and take their scales as NVIDIA's kernels do.
"""

import torch

from simdevice.kernels import Call, replace

_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_TENSOR, _ROW, _BY_16, _BY_32, _BY_128, _SQUARES = range(6)  # as in ScalingType


def install() -> None:
    replace("_scaled_mm", _inferring, when=lambda call: call.scale_a.numel() > call.x.size(0))
    replace("_scaled_mm", _inferring, when=lambda call: call.scale_b.numel() > call.mat2.size(1))
    replace("_scaled_mm_v2", _by_recipe, when=lambda call: call.recipe_a[0] > _ROW)
    replace("_convert_weight_to_int4pack", lambda call: call.x.t().contiguous())
    replace("_weight_int4pack_mm", _int4_product)
    # The CPU's kernel crashes on unaligned rows of bfloat16, which only its own profile waives.
    replace("_weight_int8pack_mm", _widened, when=lambda call: call.x.dtype is torch.bfloat16)


def _widened(call: Call) -> torch.Tensor:
    return call(call.x.float(), scales=call.scales.float()).to(call.x.dtype)


def _values(stored: torch.Tensor) -> torch.Tensor:
    if stored.dtype is not torch.float4_e2m1fn_x2:
        return stored.float()
    pairs = stored.view(torch.uint8).long()
    table = torch.tensor([*_E2M1, *(-value for value in _E2M1)])
    return table[torch.stack([pairs & 15, pairs >> 4], -1).flatten(1)]


def _unswizzled(scale: torch.Tensor, lines: int, blocks: int) -> torch.Tensor:
    tiles = scale.float().view(-(-lines // 128), -(-blocks // 4), 32, 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).flatten(3).flatten(0, 2)[:lines, :blocks]


def _scaled(stored: torch.Tensor, scales: list, recipes: list) -> torch.Tensor:
    """Decode an operand that has a row for each line."""
    values = _values(stored)
    lines, terms = values.shape
    for scale, recipe in zip(scales, recipes, strict=True):
        if recipe in (_BY_16, _BY_32):
            size = 16 if recipe == _BY_16 else 32
            scale = _unswizzled(scale, lines, terms // size).repeat_interleave(size, 1)
        elif recipe != _TENSOR:
            if scale.stride(0) != 1:
                raise ValueError("block scales must be column-major")
            scale = scale.t().repeat_interleave(128, 0) if recipe == _SQUARES else scale
            scale = scale.repeat_interleave(128, 1)
        values = values * scale
    return values


def _by_recipe(call: Call) -> torch.Tensor:
    left = _scaled(call.x, call.scale_a, call.recipe_a)
    right = _scaled(call.mat2.t(), call.scale_b, call.recipe_b)
    return (left @ right.t()).to(call.out_dtype)


def _inferring(call: Call) -> torch.Tensor:
    def scaled(stored: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        if scale.dtype is not torch.float32:
            recipe = _BY_32 if scale.dtype is torch.float8_e8m0fnu else _BY_16
            return _scaled(stored, [scale], [recipe])
        if len(scale) == len(stored):
            return _scaled(stored, [scale], [_BY_128])
        return _scaled(stored, [scale.t()], [_SQUARES])

    left, right = scaled(call.x, call.scale_a), scaled(call.mat2.t(), call.scale_b.t())
    return (left @ right.t()).to(call.out_dtype)


def _int4_product(call: Call) -> torch.Tensor:
    codes = torch.stack([call.mat2 >> 4, call.mat2 & 15], 1).flatten(0, 1).float()
    scales, zeros = call.qScaleAndZeros.float().repeat_interleave(call.qGroupSize, 0).unbind(-1)
    return (call.x.float() @ ((codes - 8) * scales + zeros)).to(call.x.dtype)
