schema: 1
title: Fake kernels
defects:
  - name: fake-batch-norm-strides
    reason: >-
      Batch norm's fake kernel follows a permuted input, and the real one gives a contiguous result.
    seen: the CPU
    notes: >-
      As with each defect of this list, a compiled result has the fake kernel's strides too.
    scope: &permuted
      op: [nn.functional.batch_norm, native_batch_norm, _native_batch_norm_legit, _batch_norm_with_update]
      check: [meta.*, lowerings.*, more_lowerings.*]
      calls: strided-input
      shows: strides
    witness: |
      x = torch.ones(4, 3, 2).permute(2, 1, 0)
      real = F.batch_norm(x, None, None, training=True)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = F.batch_norm(x, None, None, training=True).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-copysign-strides
    reason: The fake kernel of copysign follows its second operand, and the real one its first.
    seen: the CPU
    scope: {<<: *permuted, op: copysign}
    witness: |
      x = torch.ones(4, 3, 2).permute(2, 1, 0)
      real = torch.copysign(x, x[0])
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.copysign(x, x[0]).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-floor-divide-strides
    reason: >-
      The fake kernel of floor division follows its second operand, and the real one its first.
    seen: the CPU
    scope: {<<: *permuted, op: [div, floor_divide]}
    witness: |
      x = torch.ones(4, 3, 2).permute(2, 1, 0)
      real = torch.floor_divide(x, x[0])
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.floor_divide(x, x[0]).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-xlogy-strides
    reason: The fake kernel of xlogy follows its second operand, and the real one its first.
    seen: the CPU
    scope: {<<: *permuted, op: [xlogy, special.xlog1py]}
    witness: |
      x = torch.ones(4, 3, 2).permute(2, 1, 0)
      real = torch.xlogy(x, x[0].contiguous())
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.xlogy(x, x[0].contiguous()).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-dropout-backward-strides
    reason: >-
      The fake kernel of dropout's backward pass gives a contiguous result, and the real one follows
      its input.
    seen: the CPU
    scope: {<<: *permuted, op: native_dropout_backward}
    witness: |
      x = torch.ones(3, 2).T
      real = torch.ops.aten.native_dropout_backward(x, x > 0, 2.0)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.ops.aten.native_dropout_backward(x, x > 0, 2.0).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-channel-shuffle-strides
    reason: The fake kernel of channel_shuffle does not keep the channels last.
    seen: the CPU
    scope: {<<: *permuted, op: nn.functional.channel_shuffle}
    witness: |
      x = torch.ones(2, 3, 3, 4).permute(0, 3, 1, 2)
      real = F.channel_shuffle(x, 2)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = F.channel_shuffle(x, 2).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-max-pool1d-strides
    reason: The fake kernel of max_pool1d keeps the channels last, and the real one does not.
    seen: the CPU
    scope: {<<: *permuted, op: nn.functional.max_pool1d}
    witness: |
      x = torch.ones(2, 6, 3).mT
      real = F.max_pool1d(x, 2)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = F.max_pool1d(x, 2).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-max-unpool-strides
    reason: The fake kernel of max_unpool2d does not keep the channels last.
    seen: the CPU
    scope: {<<: *permuted, op: nn.functional.max_unpool2d}
    witness: |
      x = torch.ones(2, 1, 1, 3).expand(2, 2, 2, 3).contiguous().permute(0, 3, 1, 2)
      real = F.max_unpool2d(x, x.long(), 2)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = F.max_unpool2d(x, x.long(), 2).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-nll-loss-strides
    reason: >-
      The fake kernel of an unreduced nll_loss follows a permuted target, and the real one does not.
    seen: the CPU
    scope: {<<: *permuted, op: [nn.functional.nll_loss, nn.functional.cross_entropy]}
    witness: |
      x = torch.ones(2, 2, 3, 2).permute(3, 2, 1, 0)
      real = F.nll_loss(x, x[:, 0].long(), reduction="none")
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = F.nll_loss(x, x[:, 0].long(), reduction="none").stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-pad-strides
    reason: The fake kernel of a padding in three dimensions does not keep the channels last.
    seen: the CPU
    scope: {<<: *permuted, op: nn.functional.pad}
    witness: |
      x = torch.ones(3, 5, 5, 3).permute(0, 3, 1, 2)
      real = F.pad(x, (1,) * 6, "replicate")
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = F.pad(x, (1,) * 6, "replicate").stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-normal-strides
    reason: >-
      The fake kernel of normal follows a permuted operand, and the real one gives a contiguous
      result.
    seen: the CPU
    scope: {<<: *permuted, op: normal}
    witness: |
      x = torch.ones(3, 2).T
      real = torch.normal(x, x)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.normal(x, x).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-upsampling-strides
    reason: The fake kernel of a linear upsampling drops the channels last of up to three channels.
    seen: CUDA
    scope: {<<: *permuted, check: meta.*, op: [nn.functional.upsample_*, nn.functional.interpolate]}
    witness: |
      x = torch.ones(2, 4, 4, 3).permute(0, 3, 1, 2)
      real = F.interpolate(x, 2, mode="bilinear")
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = F.interpolate(x, 2, mode="bilinear").stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-fft-strides
    reason: The fake kernel of an FFT over every axis of a real tensor does not follow its strides.
    seen: the CPU and CUDA, with 2.11
    scope: {<<: *permuted, op: fft.*}
    witness: |
      x = torch.ones(7, 6, 5).permute(2, 1, 0)
      real = torch.fft.fftn(x)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.fft.fftn(x).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-real-fft-is-contiguous
    reason: The fake kernel of a real tensor's FFT gives a contiguous result, and MKL's puts the transformed axis last.
    seen: the CPU, with 2.8 to 2.11
    scope:
      op: [fft.*, stft]
      check: [meta.*, lowerings.*, more_lowerings.*]
      if: not iscomplexobj(x)
      shows: strides
    witness: |
      x = torch.ones(5, 6, 7)
      real = torch.fft.fft(x, dim=1)
      with torch._subclasses.FakeTensorMode() as mode:
          answer = torch.fft.fft(mode.from_tensor(x), dim=1).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-conv1d-strides
    reason: The fake kernel of a convolution in one dimension does not keep the channels last.
    seen: the CPU, with 2.8 and 2.9
    scope: {<<: *permuted, op: [nn.functional.conv1d, nn.functional.conv_transpose1d]}
    witness: |
      x = torch.ones(2, 3, 4).mT
      real = F.conv1d(x, x, padding=1)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = F.conv1d(x, x, padding=1).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-eig-strides
    reason: The fake kernel of eig stores the vectors by rows, and the real one by columns.
    seen: the CPU, with 2.8 and 2.9
    scope: {op: linalg.eig, check: [meta.*, lowerings.*, more_lowerings.*], shows: strides}
    witness: |
      x = torch.eye(3)
      real = torch.linalg.eig(x)[1]
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.linalg.eig(x)[1].stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-stack-strides
    reason: The fake kernel of stack keeps the channels last, and the real one does not.
    seen: the CPU, with 2.8 and 2.9
    scope: {<<: *permuted, op: stack}
    witness: |
      x = torch.ones(1, 1, 4, 2).permute(0, 3, 1, 2)
      real = torch.stack([x, x], -1)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.stack([x, x], -1).stride() == real.stride()
    right: "True"
    wrong: "False"

  - name: fake-complex-strides
    reason: The fake kernels of complex and polar give a contiguous result, and the real ones follow their operands.
    seen: the CPU, with 2.8
    scope: {<<: *permuted, op: [complex, polar]}
    witness: |
      x = torch.ones(3, 2).T
      real = torch.complex(x, x)
      with torch._subclasses.FakeTensorMode() as mode:
          x = mode.from_tensor(x)
          answer = torch.complex(x, x).stride() == real.stride()
    right: "True"
    wrong: "False"
