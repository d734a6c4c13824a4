schema: 1
title: Layers of networks
defects:
  - name: embedding-renorm-strides
    reason: With max_norm, an embedding's rows are rescaled as if its weight were contiguous.
    issue: https://github.com/pytorch/pytorch/pull/195208
    seen: CUDA
    notes: By their source, XPU and ROCm have this and the next two as well.
    scope:
      - op: &embeddings [nn.functional.embedding, nn.functional.embedding_bag]
        calls: strided-target
        if: kwargs.get("max_norm") is not None
        shows: [value, damage]
        where: &scaled-down >-
          isfinite(got) if before is None else (abs(got) <= abs(before)) & (got * before >= 0)
      - &batched
        check: derivatives.vmap  # over the last axis alone, each weight is a strided slice
        op: nn.functional.embedding
        if: kwargs.get("max_norm") is not None and function == "batched" and x.shape[-1] == 2
        where: (abs(got) <= abs(x).max()) & (got * right >= 0)
      - {<<: *batched, op: nn.functional.embedding_bag, where: isfinite(got)}
    witness: |
      answer = torch.tensor([[3.0, 4.0, 12.0]] * 2)  # the weight is the first two columns
      F.embedding(torch.tensor([0]), answer[:, :2], max_norm=1)
      answer = answer[0]
    right: [0.6, 0.8, 12.0]
    wrong: [0.23076923, 0.30769231, 0.92307692]
    rtol: 1e-5

  - name: embedding-renorm-sign
    reason: An embedding's max_norm is wrong unless norm_type is 1 or even.
    seen: CUDA
    notes: The norm takes no absolute value, and `inf` is not the maximum.
    scope:
      op: *embeddings
      if: kwargs.get("max_norm") is not None and (p := kwargs.get("norm_type", 2)) != 1 and p % 2 != 0
      where: *scaled-down
    witness: |
      answer = F.embedding(torch.tensor([0]), torch.tensor([[-3.0, 0.0]]), max_norm=1, norm_type=3)
    right: [-1.0, 0.0]
    wrong: [-3.0, 0.0]
    rtol: 1e-5

  - name: embedding-renorm-race
    reason: A row that several sequences of a batch look up is rescaled by racing blocks.
    seen: CUDA
    notes: Repeated indices are removed only within each sequence. The suite meets the race now and then.
    scope:
      op: nn.functional.embedding
      if: >-
        kwargs.get("max_norm") is not None
        and (index := y if args[0].dtype.is_float else x).ndim > 1 and unique(index).size < index.size
      where: (abs(got) < abs(right)) & (got * right >= 0)
    witness: |
      index, norms = torch.tensor([[0, 1]] * 4000), []
      for _ in range(50):
          weight = torch.ones(2, 20_000)
          F.embedding(index, weight, max_norm=1)
          norms.append(weight.norm(dim=1).min())
      answer = min(norms)
    right: 1.0
    rtol: 1e-3

  - name: batch-norm-loses-strided-statistics
    reason: Through cuDNN, batch_norm does not update running statistics that are not contiguous.
    issue: https://github.com/pytorch/pytorch/issues/33867
    seen: CUDA
    scope:
      op: nn.functional.batch_norm
      calls: strided-target
      where: unchanged
    witness: |
      answer, ones = torch.zeros(4)[::2], [torch.ones(2) for _ in range(3)]
      F.batch_norm(torch.ones(2, 2, 8), answer, *ones, training=True, momentum=0.5)
    right: [0.5, 0.5]
    wrong: [0.0, 0.0]

  - name: batch-norm-refuses-strides
    reason: _batch_norm_with_update hands cuDNN an input that is not contiguous.
    seen: CUDA
    scope: {op: _batch_norm_with_update, shows: exception}
    witness: |
      x, parameters = torch.ones(5, 5, 5).transpose(0, 2), [torch.ones(5) for _ in range(4)]
      answer = torch.ops.aten._batch_norm_with_update(x, *parameters, 0.5, 0.6)[0].mean()
    right: 1.0
    raises: "RuntimeError: contiguous"

  - name: group-norm-ignores-weight-strides
    reason: native_group_norm takes its weight and its bias to be contiguous.
    issue: https://github.com/pytorch/pytorch/pull/186414
    seen: the CPU, before 2.14
    scope:
      op: native_group_norm
      if: any([strided(each) for each in args[1:3] if each is not None])
      where: (output == 0) & (indices(got.shape)[1] > 0)  # the first channel is at offset 0
    witness: |
      x, weight = torch.tensor([[-1.0, 1.0]]), torch.tensor([1.0, 9.0] * 2)[::2]
      answer = torch.native_group_norm(x, weight, None, 1, 2, 1, 1, 0.0)[0]
    right: [-1.0, 1.0]
    wrong: [-1.0, 9.0]
    rtol: 1e-6

  - name: layer-norm-32-bit-offset
    reason: The vectorised kernel of layer_norm and rms_norm finds a row by an offset of 32 bits.
    issue: https://github.com/pytorch/pytorch/issues/181555
    seen: CUDA
    notes: The rows beyond 2^32 elements are left undefined. The script needs 17 GiB.
    scope:
      check: huge.over_32_bits
      op: [nn.functional.layer_norm, nn.functional.rms_norm]
      mode: eager
      calls: huge
    witness: |
      x = torch.tensor([1.0, -1.0]).half().repeat(2**22 + 8, 512)
      answer = [norm(x, (1024,))[-1, 0].item() for norm in (F.layer_norm, F.rms_norm)]
    right: [1.0, 1.0]

  - name: nll-loss-gradient-refuses-strides
    reason: For an input of four dimensions, nll_loss's gradient refuses any layout but the contiguous one.
    issue: https://github.com/pytorch/pytorch/issues/175084
    seen: the CPU and CUDA
    scope:
      op: nn.functional.nll_loss
      calls: [gradient, strided-input]
      if: x.ndim == 4
      shows: exception
    witness: |
      x = torch.ones(1, 2, 3, 4).movedim(-1, 1).requires_grad_()
      F.nll_loss(x, torch.zeros(1, 2, 3, dtype=torch.long), reduction="sum").backward()
      answer = x.grad.sum()
    right: -6.0
    raises: "RuntimeError: grad_input must be contiguous"

  - name: layer-norm-saves-its-mean-in-16-bits
    reason: Layer norm rounds the mean that it saves, which spoils the gradient of values close together.
    seen: the CPU, with 2.8 to 2.16
    scope: &close-together
      op: [nn.functional.layer_norm, native_layer_norm]
      dtype: [float16, bfloat16]
      mode: eager
      calls: gradient
      if: abs(x).max() > 8 * ptp(x) > 0
      where: (output == 0) & isfinite(got)
    witness: |
      x = torch.tensor([[256.0, 258.0]], dtype=torch.bfloat16, requires_grad=True)
      F.layer_norm(x, [2])[0, 0].backward()
      answer = x.grad[0, 0].float().round(decimals=1)
    right: 0.0
    wrong: 0.5

  - name: batch-norm-saves-its-mean-in-16-bits
    reason: Batch norm rounds the mean that it saves, which spoils the gradient of values close together.
    seen: the CPU, with 2.8 to 2.16
    scope:
      <<: *close-together
      op: [nn.functional.batch_norm, native_batch_norm]
      if: abs(x).max() > 8 * ptp(x) > 0 and (kwargs.get("training") or args[5] is True)
    witness: |
      x = torch.tensor([[256.0], [258.0]], dtype=torch.bfloat16, requires_grad=True)
      F.batch_norm(x, None, None, torch.ones(1).bfloat16(), training=True).sum().backward()
      answer = x.grad[1, 0]
    right: 0.0
    wrong: -0.70703125

  - name: grid-sample-locates-in-16-bits
    reason: grid_sample works out its coordinates in the 16-bit type, and so picks a neighbour of the nearest value.
    seen: the CPU, with 2.8 to 2.16
    scope:
      op: nn.functional.grid_sample
      dtype: [float16, bfloat16]
      mode: eager
      if: kwargs.get("mode") == "nearest"
      where: (isin(got, x) | (got == 0)) & (mean(got != right) < 0.1)
    witness: |
      x = torch.arange(1024).remainder(4).bfloat16().view(1, 1, 1, 1, -1)
      grid = torch.tensor([3 / 1024, 0, 0]).bfloat16().view(1, 1, 1, 1, 3)
      calls = (x, grid), (x[0], grid[0, ..., :2])
      answer = [F.grid_sample(*call, "nearest", align_corners=False).sum() for call in calls]
    right: [1.0, 1.0]
    wrong: [0.0, 0.0]

  - name: layer-norm-gradient-sums-in-16-bits
    reason: Each thread adds up the gradients of layer norm's weight and bias in the 16-bit type.
    seen: the CPU, under `conformance trace`
    notes: In bfloat16, a thread's sum of equal terms stops growing after 256 rows.
    scope:
      op: native_layer_norm_backward
      dtype: [float16, bfloat16]
      where: (got.ndim < x.ndim) & got.any() & (abs(got - right) <= abs(right).max())
    witness: |
      x, bias = torch.ones(2**20, 2).bfloat16(), torch.zeros(2).bfloat16().requires_grad_()
      F.layer_norm(x, [2], torch.ones_like(bias), bias).backward(x)
      total = bias.grad[0].item()  # each thread adds 256
      answer = torch.tensor([total > 2**19, total > 0 and total % 256 == 0])
    right: ["True", "True"]
    wrong: ["False", "True"]

  - name: adaptive-avg-pool3d-sums-in-16-bits
    reason: adaptive_avg_pool3d adds its windows up in the 16-bit type.
    issue: https://github.com/pytorch/pytorch/issues/140696
    seen: the CPU
    scope:
      op: nn.functional.adaptive_avg_pool3d
      dtype: [float16, bfloat16]
      if: x.shape[-1] > 64
      where: abs(got) <= abs(x).max()
    witness: |
      answer = F.adaptive_avg_pool3d(torch.ones(1, 1, 2, 1, 1024, dtype=torch.bfloat16), (2, 1, 1))
    right: [1.0, 1.0]
    wrong: [0.25, 0.25]

  - name: adaptive-avg-pool-32-bit-product
    reason: Adaptive average pooling multiplies the two widths in 32 bits.
    issue: https://github.com/pytorch/pytorch/issues/176784
    seen: CUDA
    notes: It then reads outside the input.
    scope:
      op: nn.functional.adaptive_avg_pool1d
      shows: [value, exception]
      raises: "(Accelerator|Runtime)Error: illegal memory access"
      if: x.shape[-1] * max(ravel(y)) >= 2**31
      where: (arange(got.shape[-1]) + 1) * x.shape[-1] >= 2**31
    witness: |
      answer = F.adaptive_avg_pool1d(torch.arange(70001.0).view(1, 1, -1), 70003)[0, 0, -1]
    right: 70000.0

  - name: avg-pool-gradient-misplaces-padding
    reason: The channels-last kernel of average pooling's gradient misplaces padded windows.
    issue: https://github.com/pytorch/pytorch/issues/188344
    seen: CUDA
    scope:
      op: [nn.functional.avg_pool1d, nn.functional.avg_pool2d]
      calls: gradient
      # A contiguous tensor can have channels-last strides where one of its sizes is 1.
      if: any(kwargs.get("padding", args[3:4])) and (strided(args[0]) or 1 in x.shape[1:])
      where: abs(got) <= 1.01 * abs(grad_output.values).sum()
    witness: |
      x = torch.zeros(1, 2, 4, 2).to(memory_format=torch.channels_last).requires_grad_()
      y = F.avg_pool2d(x, (3, 1), 2, (1, 0), divisor_override=1)
      y.backward(torch.tensor([1.0, 10.0]).view(2, 1).expand(y.shape))
      answer = x.grad[0, 0, :, 0]
    right: [1.0, 11.0, 10.0, 10.0]
    wrong: [1.0, 1.0, 11.0, 10.0]

  - name: max-pool-narrow-indices
    reason: Channels-last max pooling keeps its indices in an integer as narrow as the values.
    seen: the CPU
    scope:
      op: [nn.functional.max_pool1d, nn.functional.max_pool2d, nn.functional.max_pool3d]
      dtype: [int8, uint8, int16]
      calls: strided-input
      shows: exception
    witness: |
      x = torch.ones(1, 2, 12, 12, dtype=torch.int8).to(memory_format=torch.channels_last)
      answer = F.max_pool2d(x, 2).sum()
    right: 72
    raises: 'RuntimeError: <= std::numeric_limits<integer_t>::max'

  - name: adaptive-max-pool-rounds-its-indices
    reason: Adaptive max pooling keeps its indices in the 16-bit type of the values.
    issue: https://github.com/pytorch/pytorch/pull/159936
    seen: the CPU, with 2.8 and 2.9
    scope:
      - &rounded-index
        op: [nn.functional.adaptive_max_pool1d, nn.functional.adaptive_max_pool2d]
        dtype: [float16, bfloat16]
        mode: eager
        if: >-
          (x.shape[-1] if "1d" in function else prod(x.shape[-2:]))
          > (256 if operands[0].dtype.name == "bfloat16" else 2048)
        where: output == 1
      - {<<: *rounded-index, calls: gradient, where: output == 0}
      - <<: *rounded-index
        where: ""
        shows: exception
        raises: "RuntimeError: index .* is out of bounds"
    witness: |
      x = torch.zeros(1, 1, 300, dtype=torch.bfloat16)
      x[..., 257] = 1
      answer = F.adaptive_max_pool1d(x, 1, return_indices=True)[1].sum()
    right: 257
    wrong: 256

  - name: max-pool3d-gradient-refuses-strides
    reason: Without a batch, max_pool3d's gradient refuses an upstream gradient that looks channels-last.
    seen: the CPU
    scope:
      op: nn.functional.max_pool3d
      calls: gradient
      if: x.ndim == 4 and grad_output.layout.name != "dense"
      shows: exception
    witness: |
      x = torch.ones(2, 6, 6, 6, requires_grad=True)
      y = F.max_pool3d(x, 2)
      y.backward(torch.ones_like(y).contiguous(memory_format=torch.channels_last))
      answer = x.grad.sum()
    right: 54.0
    raises: "RuntimeError: Unsupport(ed)? memory format"

  - name: conv-transpose-gradient-refuses-weight
    reason: With one channel, the gradient of a transposed convolution refuses a transposed weight.
    seen: the CPU
    scope:
      op: nn.functional.conv_transpose*
      calls: [gradient, strided-input]
      shows: exception
    witness: |
      x = torch.ones(2, 7, 1, dtype=torch.float64).mT
      weight = torch.ones(3, 2, 1, dtype=torch.float64).permute(2, 1, 0).requires_grad_()
      F.conv_transpose1d(x, weight).sum().backward()
      answer = weight.grad.sum()
    right: 84.0
    raises: "RuntimeError: grad_weight needs to be contiguous"

  - name: conv-transpose-bfloat16-weight-gradient
    reason: With AVX-512, a dilated transposed convolution in channels-last groups has a wrong weight gradient.
    seen: CPUs with AVX-512, with 2.8 to 2.16
    notes: It happens in oneDNN, and the wrong values can differ from run to run.
    scope:
      op: [nn.functional.conv_transpose2d, nn.functional.conv_transpose3d]
      dtype: bfloat16
      mode: eager
      calls: [gradient, strided-input]
      if: kwargs.get("groups", 1) > 1 and max(ravel(kwargs.get("dilation", 1))) > 1
      where: got.shape == y.shape
    witness: |
      x = torch.ones(1, 4, 6, 32, dtype=torch.bfloat16).to(memory_format=torch.channels_last)
      weight = torch.ones(4, 4, 2, 3, dtype=torch.bfloat16, requires_grad=True)
      F.conv_transpose2d(x, weight, groups=2, dilation=(2, 1)).sum().backward()
      answer = weight.grad.min(), weight.grad.max()
    right: [192.0, 192.0]

  - name: reflection-pad-gradient-grid
    reason: The gradient of reflection padding takes a grid axis for the batch, which ends at 65,535.
    issue: https://github.com/pytorch/pytorch/pull/185024
    seen: CUDA
    scope:
      op: nn.functional.pad
      calls: gradient
      if: max(x.shape[:2]) > 65535 and "reflect" in (*args, *kwargs.values())
      shows: exception
    witness: |
      x = torch.ones(66001, 1, 2, requires_grad=True)
      F.pad(x, (1, 0), mode="reflect").sum().backward()
      answer = x.grad[-1]
    right: [1.0, 2.0]
    raises: &bad-launch "(Accelerator|Runtime)Error: invalid (configuration )?argument"

  - name: attention-grid
    reason: A fused attention kernel takes a grid axis for the heads or the batch, which ends at 65,535.
    issue: https://github.com/pytorch/pytorch/issues/142228
    seen: CUDA
    scope:
      op: &attention nn.functional.scaled_dot_product_attention
      if: max(x.shape[:-2]) > 65535
      shows: exception
    witness: |
      x = torch.ones(1, 66001, 2, 8)
      answer = F.scaled_dot_product_attention(x, x, x).mean()
    right: 1.0
    rtol: 1e-5
    raises: *bad-launch

  - name: attention-grid-in-cudnn
    reason: cuDNN's attention takes a grid axis for the heads or the batch, which ends at 65,535.
    issue: https://github.com/pytorch/pytorch/issues/142228
    seen: CUDA
    scope:
      op: *attention
      dtype: [float16, bfloat16]
      if: max(x.shape[:-2]) > 65535
      shows: exception
    witness: |
      x = torch.ones(66001, 1, 2, 8, dtype=torch.float16)
      answer = F.scaled_dot_product_attention(x[:, :, :1], x, x)[-1, 0, 0, 0]
    right: 1.0
    raises: "RuntimeError: mha_graph.execute"

  - name: attention-refuses-unaligned-rows
    reason: Attention picks the memory-efficient kernel for rows that are not aligned, which refuses them.
    seen: CUDA
    scope:
      op: *attention
      if: any([unaligned(each) for each in operands])
      shows: exception
    witness: |
      x = torch.ones(1, 2, 19, 21)[..., 2:18]
      answer = F.scaled_dot_product_attention(x[:, :, :5], x, x).mean()
    right: 1.0
    rtol: 1e-5
    raises: "RuntimeError: cutlassF: no kernel found"

  - name: attention-reads-beside-rows
    reason: A fused attention kernel takes operands whose rows are not aligned, and reads beside them.
    seen: CUDA
    notes: A misaligned address leaves the device unusable, and can abort the process.
    scope:
      - op: *attention
        dtype: [float16, bfloat16, float32]
        if: any([unaligned(each) for each in (*operands, grad_output) if each])
        shows: [value, exception]
        raises: "(Accelerator|Runtime)Error: misaligned address|illegal memory access|mha_graph.execute"
      - check: [attention.strided, attention.odd_gradients, everyday.*, opinfo.samples]
        op: *attention
        dtype: [float16, bfloat16, float32]
        mode: eager
        shows: crash
        detail: SIGABRT
    witness: |
      base = torch.full((1, 2, 19, 21), torch.nan, dtype=torch.float16)
      x = base[..., 2:18].fill_(1)
      answer = F.scaled_dot_product_attention(x[:, :, :5], x, x).mean()
    right: 1.0

  - name: attention-finite-mask
    reason: For cuDNN, a bool mask becomes a finite bias, which a large score outweighs.
    seen: CUDA
    scope:
      op: *attention
      dtype: [float16, bfloat16]
      if: >-
        any([each.dtype.name == "bool" for each in operands])
        and abs(x).max() * abs(y).max() * x.shape[-1] > 6e4
      where: isfinite(got)
    witness: |
      q, k, v = (torch.zeros(1, 2, n, 16, dtype=torch.float16) for n in (5, 8, 8))
      q[..., 0], k[..., 1:, 0], v[..., 1:, :] = 2048, 4096, 1
      only_the_first_key = torch.arange(8)[None] == 0
      answer = F.scaled_dot_product_attention(q, k, v, attn_mask=only_the_first_key)[0, 0, 0, 0]
    right: 0.0
    wrong: 1.0
    rtol: 2e-3

  - name: attention-gradient-strides
    reason: Through cuDNN, attention's gradient is wrong for an upstream gradient that is not contiguous.
    seen: CUDA
    scope:
      op: *attention
      dtype: [float16, bfloat16]
      calls: [gradient, strided-grad-output]
    witness: |
      q, k, v = (torch.randn(4, 4, n, 8).half().requires_grad_() for n in (3, 6, 6))
      expanded = torch.randn(1, 4, 3, 8).half().expand(4, 4, 3, 8)
      dense, strided = (
          torch.autograd.grad(F.scaled_dot_product_attention(q, k, v), v, upstream)[0]
          for upstream in (expanded.contiguous(), expanded)
      )
      answer = torch.allclose(dense, strided, atol=0.01)
    right: "True"

  - name: autocast-lstm-without-a-kernel
    reason: Autocast hands an LSTM to oneDNN in a 16-bit type that this processor has no kernel for.
    seen: the CPU
    notes: Without autocast, an LSTM in the same type checks the processor, and takes another path.
    scope:
      check: networks.*
      op: lstm
      dtype: [float16, bfloat16]
      shows: exception
    witness: |
      lstm, x = torch.nn.LSTM(8, 8), torch.ones(2, 3, 8)
      for dtype in (torch.bfloat16, torch.float16):
          with torch.autocast(x.device.type, dtype):
              answer = len(lstm(x)[0])
    right: 2
    raises: "RuntimeError: could not create a primitive descriptor"

  - name: cudnn-rnn-approximates-tanh
    reason: In float32, cuDNN's RNN has a tanh that is off by up to 64 eps, where torch.tanh is by 1.
    seen: CUDA, on an H200
    scope:
      - {check: "modules.*", op: nn.RNN, if: "'relu' not in str(args[0])", where: abs(got - right) < 0.001}
      - {op: [_cudnn_rnn, _cudnn_rnn_backward], where: abs(got - right) < 0.0001 * abs(right).max()}
    witness: |
      rnn, x = torch.nn.RNN(1, 1, bias=False), torch.linspace(-9, 9, 20001).view(1, -1, 1)
      with torch.no_grad():
          rnn.weight_ih_l0.fill_(1)
          answer = ((rnn(x)[0].cpu() - x.cpu().double().tanh()).abs().max() * 1e6).round()
    right: 0.0
    wrong: 8.0
    rtol: 0.3

  - name: transformer-fast-path-approximates-gelu
    reason: In evaluation under no_grad, an encoder layer computes its exact GELU with tanh.
    seen: CUDA
    notes: >-
      The fast path fuses the activation into a product, whose CUDA kernel has only that form. A
      default device turns the fast path off, so the witness calls the layer in another thread.
    scope:
      check: modules.evaluation
      op: [nn.TransformerEncoderLayer, nn.TransformerEncoder, nn.Transformer]
      if: "'gelu' in str(args[0])"
      where: abs(got - right) < 0.01
    witness: |
      from concurrent.futures import ThreadPoolExecutor

      layer = torch.nn.TransformerEncoderLayer(64, 2, 64, 0, "gelu", batch_first=True, norm_first=True)
      inputs = torch.linspace(-4, 4, 64)
      with torch.no_grad():
          for parameter in layer.parameters():
              parameter.zero_()
          layer.linear1.bias.copy_(inputs)
          layer.linear2.weight.copy_(torch.eye(64))
      with ThreadPoolExecutor(1) as thread:
          outputs = thread.submit(torch.no_grad()(layer.eval()), torch.zeros(2, 3, 64)).result()
      answer = ((outputs - F.gelu(inputs)).abs().max() * 1e4).round()
    right: 0.0
    wrong: 5.0
    rtol: 0.3
