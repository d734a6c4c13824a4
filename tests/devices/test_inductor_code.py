"""Inductor's generated code shows which kernel ran each operator."""

from conformance.devices.inductor_code import routes


def test_a_kernel_that_two_nodes_share_counts_for_both():
    code = """
# Topologically Sorted Source Nodes: [argmax], Original ATen: [aten.argmax]
triton_0 = async_compile.triton('triton_0', '\'\'
    inductor_meta={'npu_kernel_type': 'simt_only', 'traced_graph_hash': 'X'}
def call(args):
    # Topologically Sorted Source Nodes: [argmax], Original ATen: [aten.argmax]
    triton_0.run(arg0_1, buf0)
    # Topologically Sorted Source Nodes: [argmax_1], Original ATen: [aten.argmax]
    triton_0.run(arg1_1, buf1)
    # Topologically Sorted Source Nodes: [matmul], Original ATen: [aten.mm]
    extern_kernels.mm(arg2_1, arg3_1, out=buf2)
    assert_size_stride(buf2, (4, 7), (7, 1), 'torch.ops.aten.mm.default')
    """
    assert list(routes(code)) == [
        ("argmax", "simt_only", "triton_0"),
        ("argmax_1", "simt_only", "triton_0"),
        ("matmul", "aten", "extern_kernels.mm"),
    ]
