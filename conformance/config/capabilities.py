"""The features that PyTorch makes optional for a device, and that a profile may disclaim."""

from __future__ import annotations

from dataclasses import dataclass

from conformance.model import OPTIONAL_DTYPE_NAMES

_OF_THE_RUNTIME = {
    "accelerator": "the functions of torch.accelerator",
    "streams": "more than one stream on the device",
    "events": "events that mark a point in a stream",
    "event_timing": "the time between two events",
    "pinned_memory": "page-locked host memory for copies to the device",
    "memory_statistics": "the allocator's counts of allocated and reserved bytes",
    "graph_capture": "capturing work in a graph, and replaying it",
    "rng_state": "saving and restoring the state of the default generator",
    "generators": "torch.Generator on the device",
    "dlpack": "exchanging tensors through DLPack",
}

OF_DISTRIBUTED = {
    "distributed": "torch.distributed's broadcast, all-reduce, all-gather and reduce-scatter",
    "rooted_collectives": "torch.distributed's reduce, gather and scatter",
    "all_to_all": "torch.distributed's all-to-all of lists of tensors",
    "all_to_all_single": "torch.distributed's all-to-all of one tensor",
    "send_recv": "sending a tensor from one rank to another",
    "product_reduction": "torch.distributed's ReduceOp.PRODUCT",
}

_OF_PRODUCTS = {
    "int_mm": "products of int8 matrices",
    "int8_weights": "products with int8 weights and a scale for each column",
    "int4_weights": "products with packed int4 weights",
    "grouped_mm": "a product for each group of rows, as in a mixture of experts",
    "float8_products": "scaled products of float8_e4m3fn and float8_e5m2",
    "fnuz_products": "scaled products of float8_e4m3fnuz and float8_e5m2fnuz",
    "scaling_recipes": "torch.nn.functional.scaled_mm, which names each scale's recipe",
    "row_scales": "a scaled product with a scale for each row and column",
    "block_scales": "a scaled product with a scale for each block of 128 terms",
    "mx_scales": "the MXFP8 and MXFP4 recipes, with swizzled scales",
    "nvfp4_scales": "the NVFP4 recipe, with swizzled scales",
    "flex_attention": "flex_attention, forward",
    "flex_attention_backward": "the gradients of flex_attention",
    "flash_attention": "the flash backend of scaled_dot_product_attention",
    "efficient_attention": "the memory-efficient backend of scaled_dot_product_attention",
    "cudnn_attention": "the cuDNN backend of scaled_dot_product_attention",
    "overrideable_attention": "a vendor's own backend of scaled_dot_product_attention",
}

_OF_SPARSE = {
    "sparse": "sparse tensors, in any layout",
    "sparse_compressed": "the layouts CSR, CSC, BSR and BSC",
}


@dataclass(frozen=True)
class Capability:
    name: str
    meaning: str
    level: str = ""  # the lowest level with a call that needs it, unless every level may have one


CAPABILITIES = {
    capability.name: capability
    for capability in (
        Capability("backward", "gradients through autograd"),
        Capability("fused_optimizers", "torch.optim's steps with fused=True"),
        *(
            Capability(name, meaning, level="full")
            for group in (_OF_THE_RUNTIME, _OF_PRODUCTS, OF_DISTRIBUTED, _OF_SPARSE)
            for name, meaning in group.items()
        ),
        Capability("autocast", "mixed precision under torch.autocast"),
        *(
            Capability(name, f"tensors of torch.{name}", level="full")
            for name in OPTIONAL_DTYPE_NAMES
        ),
    )
}
