schema: 1
title: Generated programs
defects:
  - name: fused-attention-ignores-softmax-axis
    reason: Inductor fuses a chain into attention, though its softmax is over another axis.
    issue: https://github.com/pytorch/pytorch/issues/196468
    seen: the CPU, and CUDA in 16 bits
    scope:
      check: &generated ["*programs.inference", "*programs.training", "*programs.autocast*"]
      stage: &backend the backend's compiler
      if: has(r"(?s)@.*\.softmax\((-2|0|1|2)\).*@")
    witness: |
      def attend(q, k, v):
          return (q @ k.transpose(-2, -1) * 0.5).softmax(-2) @ v


      q = torch.arange(16.0).view(2, 2, 2, 2).half() % 3
      answer = torch.compile(attend)(q, q + 1, torch.ones_like(q))[0, 0, :, 0]
    right: [0.5759, 1.4241]
    wrong: [1.0, 1.0]
    rtol: 0.002

  - name: fused-attention-ignores-permutation
    reason: Inductor fuses a chain into attention, though an operand's axes are in another order.
    issue: https://github.com/pytorch/pytorch/issues/195320
    seen: the CPU, and CUDA in 16 bits
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)@.*\.softmax\(.*@", r"permute\(\[?(?!0, 2, 1, 3\))|transpose\((?!-2, -1)")
    witness: |
      def attend(q, k, v):
          return (q @ k.permute(0, 2, 3, 1) * 0.5).softmax(-1) @ v


      q = torch.arange(128.0).view(1, 4, 4, 8).half() % 5
      k, v = q % 3, q + 1
      answer = torch.compile(attend)(q, k, v).allclose(attend(q, k, v), 0.01)
    right: "True"
    wrong: "False"

  - name: compiled-neutral-operation-returns-its-operand
    reason: Inductor removes an addition of 0 or a product with 1, and returns the operand itself.
    issue: https://github.com/pytorch/pytorch/issues/197893
    seen: the CPU and CUDA
    scope:
      check: *generated
      shows: view
      stage: *backend
      detail: share memory$
      if: has(r"(?m)[-+] 0$|[*/] 1$|(zeros|ones|full)_like|new_zeros")
    witness: |
      x = torch.ones(4)
      torch.compile(lambda x: x * torch.ones_like(x))(x).zero_()
      answer = x.sum()
    right: 4.0
    wrong: 0.0

  - name: compiled-update-returns-its-target
    reason: Inductor scatters into the tensor that the result is copied to, and returns that tensor.
    issue: https://github.com/pytorch/pytorch/issues/195451
    seen: the CPU and CUDA
    scope:
      check: *generated
      shows: view
      stage: *backend
      detail: share memory$
      if: has(r"(?s)(_scatter|index_(add|put|copy|fill)|scatter_add)\(.*\.copy_\(")
    witness: |
      def update(x, row):
          result = x.slice_scatter(row, 0, 1, 2)
          x.copy_(result)
          return result


      x = torch.ones(3, 2)
      torch.compile(update)(x, torch.ones(1, 2)).zero_()
      answer = x.sum()
    right: 6.0
    wrong: 0.0

  - name: compiled-write-through-unfold-zeroes-the-rest
    reason: After a write through unfold, AOTAutograd zeroes the elements that no window covers.
    issue: https://github.com/pytorch/pytorch/issues/198102
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: AOTAutograd
      if: has(r"(?s)\.unfold\(.*\n +t\d+(\.\w+_\(|\[)")
    witness: |
      x = torch.ones(3)
      torch.compile(lambda x: x.unfold(0, 2, 2).add_(1))(x)
      answer = x
    right: [2.0, 2.0, 1.0]
    wrong: [2.0, 2.0, 0.0]

  - name: compiled-indexed-write-to-a-view-overruns
    reason: Inductor scatters into a dense copy of a strided input's view with the input's strides.
    seen: the CPU
    notes: The write goes beyond the copy and corrupts the heap, so this case is skipped.
    scope: {check: *generated, op: views_345, shows: crash}
    witness: |
      def put(x, rows, values):
          view = x.view(x.shape)
          view[rows] = values
          return view


      x = torch.zeros(4, 5)[:, 1::2]
      answer = torch.compile(put, dynamic=True)(x, torch.tensor([0, 0]), torch.ones(2))[0]
    right: [1.0, 1.0]

  - name: compiled-norm-of-strided-embeddings
    reason: Inductor's kernel for a norm of summed embeddings is wrong if a table is strided.
    seen: the CPU
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)F\.embedding.*F\.embedding.*\.mean\(", "sliced|transposed")
    witness: |
      def embed(x, tokens, first, second, weight):
          y = x + F.embedding(tokens[0], first) + F.embedding(tokens[1], second)
          return y * (y.pow(2).mean(-1, keepdim=True) + 0.01).rsqrt() * weight


      table = torch.arange(2048.0).view(64, 32) % 7
      tokens = [torch.arange(128).view(64, 2) % n for n in (61, 59)]
      inputs = torch.ones(64, 2, 16), tokens, table[:, :16].clone(), table[:, ::2], table[0, ::2]
      answer = torch.compile(embed)(*inputs).allclose(embed(*inputs), 0.01)
    right: "True"
    wrong: "False"

  - name: compiled-gradient-of-returned-unfold
    reason: AOTAutograd gives a wrong gradient through overlapping windows that a function returns.
    seen: the CPU
    scope:
      check: *generated
      stage: AOTAutograd
      detail: ^the gradient
      if: has(r"\.unfold\(\d, 2, 1\)")
    witness: |
      x = torch.ones(3, requires_grad=True)
      windows = torch.compile(lambda x: (x * 1.0).unfold(0, 2, 1))(x)
      (answer,) = torch.autograd.grad(windows, x, torch.tensor([[1.0, 2.0], [4.0, 8.0]]))
    right: [1.0, 6.0, 8.0]
    wrong: [1.0, 8.0, 8.0]

  - name: compiled-cond-after-transpose-in-place
    reason: Inductor gives cond an operand with the strides of an input that was transposed in place.
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: *backend
      shows: exception
      if: has(r"(?s)transpose_\(.*cond\(")
    witness: |
      def choose(flag, x):
          x.transpose_(0, 1)
          dense = x.clone(memory_format=torch.contiguous_format)
          return torch.cond(flag, lambda v: v * 2, lambda v: v - 1, (dense,))


      answer = torch.compile(choose)(torch.tensor(True), torch.ones(2, 2)).sum()
    right: 8.0
    raises: "AssertionError: expected size"

  - name: compiled-stale-shape-after-unsqueeze
    reason: Dynamo goes on using a tensor's old shape after it is unsqueezed in place.
    seen: the CPU and CUDA
    scope:
      - check: *generated
        stage: Dynamo
        shows: [value, form, exception]
        raises: "\\w*Error: ."  # whichever step is given the stale shape refuses it in its own words
        if: &reads-a-changed-shape has(r"(?s)(\w+)\.(unsqueeze|squeeze|transpose)_\(.*\1\.shape")
      - check: *generated
        shows: exception
        raises: "AcceleratorError: device-side assert"  # an index is taken modulo the stale length
        if: *reads-a-changed-shape
    witness: |
      def add_length(x):
          y = x + 1
          y.unsqueeze_(0)
          return y + y.shape[0]


      answer = torch.compile(add_length)(torch.zeros(3)).max()
    right: 2.0
    wrong: 4.0

  - name: compiled-gradient-of-unfold-is-lost
    reason: Fused with other gradients, Inductor's gradient of unfold comes out as zero.
    seen: the CPU
    scope:
      check: *generated
      stage: *backend
      detail: ^the gradient
      if: has(r"\.unfold\(", r"\.scatter_add\(")
    witness: |
      def branches(x, mask, other, scale, index, row, table):
          chosen = torch.where(mask, x, other)
          scaled = chosen / (scale * scale + 1)
          added = scaled.scatter_add(2, index.abs() % 2, chosen)
          windows = x.repeat(1, 1, 1, 1).unfold(3, 2, 2)
          return scaled, added, windows, table.slice_scatter(row, 0, 0, 1)


      shapes = (2, 2, 2, 2), (2, 2, 1, 1), (2, 1, 2, 2), (1, 16), (9, 16)
      x, other, scale, row, table = (
          torch.ones(shape, dtype=torch.bfloat16, requires_grad=True) for shape in shapes
      )
      mask, index = torch.zeros(x.shape, dtype=torch.bool), torch.zeros(x.shape, dtype=torch.int64)
      results = torch.compile(branches)(x, mask, other, scale, index, row, table)
      (answer,) = torch.autograd.grad(results, x, [torch.ones_like(t) for t in results])
      answer = answer.sum()
    right: 16.0
    wrong: 0.0

  - name: compiled-tiled-atomic-add-overruns
    reason: Inductor's tiled C++ kernel accumulates at wrong addresses, which can be beyond its buffer.
    seen: the CPU
    notes: >-
      It counts the offset within a tile twice. index_add, index_put, the gradient of unfold and a
      write through unfold all use such a kernel if an operand is transposed. It corrupts the heap,
      so these cases are skipped.
    scope:
      - {check: *generated, op: [views_73, mixed_157, views_651, mixed_653], shows: crash}
      - {check: lowerings.forward, op: index_put, dtype: float16, shows: crash}
      - {check: lowerings.forward, op: index_add, dtype: int8, shows: crash}
    witness: |
      x = torch.ones(2, 2, requires_grad=True)
      windows = torch.compile(lambda x: F.pad(x.t(), (0, 0)).unfold(0, 2, 2))(x)
      (answer,) = torch.autograd.grad(windows, x, torch.tensor([[[1.0, 2.0], [3.0, 4.0]]]))
    right: [1.0, 2.0, 3.0, 4.0]

  - name: compiled-scatter-into-overlapping-view
    reason: Inductor scatters in place into an expanded view, whose elements overlap.
    issue: https://github.com/pytorch/pytorch/issues/183986
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)expand.*t\d+\.(index_(add|put|copy|fill)|\w*scatter\w*)\(")
    witness: |
      def add(x, index, row):
          return (x + 0.5).expand(3, 2).index_add(0, index, row)


      answer = torch.compile(add)(torch.zeros(1, 2), torch.tensor([1]), torch.ones(1, 2))[:, 0]
    right: [0.5, 1.5, 0.5]
    wrong: [1.5, 1.5, 1.5]

  - name: compiled-write-to-detached-loses-gradient
    reason: AOTAutograd loses the gradient of what is added in place to a detached input.
    notes: A view in an integer dtype detaches too.
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: AOTAutograd
      detail: ^the gradient
      if: has(r"(?s)(\.detach\(\)|\.view\(torch\.int).*\n +t\d+(\.\w+_\(|\[)")
    witness: |
      x, y = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
      result, other = torch.compile(lambda x, y: (y.detach().add_(x), x * 2))(x, y)
      (answer,) = torch.autograd.grad((result + other).sum(), x)
    right: [3.0, 3.0]
    wrong: [2.0, 2.0]

  - name: compiled-copy-of-written-input-is-the-input
    reason: Inductor returns an input that was written by index, in place of a copy of it.
    seen: the CPU and CUDA
    scope:
      check: *generated
      shows: view
      stage: *backend
      detail: share memory$
      if: has(r"(?s)(\w\] [+*]?= |index_add_\().*(repeat|clone|cat|pad|slice_scatter)\(")
    witness: |
      def put(x, index, values):
          x[index] = values
          return x.repeat(1)


      x = torch.zeros(2)
      torch.compile(put)(x, torch.tensor([1, 0]), torch.ones(2)).zero_()
      answer = x.sum()
    right: 2.0
    wrong: 0.0

  - name: compiled-copies-share-memory
    reason: Inductor removes two copies of a computed tensor, and returns that tensor for both.
    seen: the CPU and CUDA
    scope:
      check: *generated
      shows: view
      stage: *backend
      detail: "^t\\d+ and t\\d+ share memory$"
      if: has(r"(?s)((clone|repeat|cat|pad|slice_scatter)\(.*){2}")
    witness: |
      def copies(x):
          y = x + 1
          return y.clone(memory_format=torch.contiguous_format), y.clone()


      first, second = torch.compile(copies)(torch.zeros(2))
      first.zero_()
      answer = second.sum()
    right: 2.0
    wrong: 0.0

  - name: compiled-index-put-into-removed-copy
    reason: Inductor removes the copy of an input that is then written, and index_put goes wrong.
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)(cat|clone|repeat|pad)\(.*\.\w+_\(.*\.index_put\(")
    witness: |
      def put(x, index):
          copy = torch.cat([x, x[:0]])
          x.add_(copy)
          return copy.index_put((index,), x, accumulate=True)


      answer = torch.compile(put)(torch.ones(2, 2), torch.tensor([0, 1]))[:, 0]
    right: [3.0, 3.0]
    wrong: [2.0, 2.0]

  - name: compiled-view-of-diagonals-is-a-copy
    reason: Inductor returns a copy for a view of two nested diagonals, if a gradient is needed.
    seen: the CPU and CUDA
    scope:
      check: *generated
      shows: view
      stage: *backend
      detail: should share memory
      if: has(r"(?s)\.diagonal\(.*\.diagonal\(")
    witness: |
      def corner(x):
          return x.diagonal(0, 3, 2).diagonal(1, 2, 0).chunk(2, 0)[-1]


      x = torch.zeros(2, 2, 2, 2, requires_grad=True)
      torch.compile(corner)(x).detach().fill_(1)
      answer = x.sum()
    right: 1.0
    wrong: 0.0

  - name: compiled-view-after-transpose-in-place
    reason: AOTAutograd rebuilds a returned view from the layout before a transpose in place.
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: AOTAutograd
      detail: ^the result
      if: has(r"(?s)(\w+)\.transpose_\(.*= \1\b", r"return \[\w+, ")
    witness: |
      def both(x):
          y = x.clone()
          y.transpose_(0, 1)
          return y, y.expand(2, 2, 2)


      x = torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
      answer = torch.compile(both)(x)[1][0]
    right: [1.0, 3.0, 2.0, 4.0]
    wrong: [1.0, 2.0, 3.0, 4.0]

  - name: compiled-unbatched-convolution-with-symbolic-sizes
    reason: Inductor cannot order the symbolic strides of an unbatched convolution in training.
    seen: the CPU
    scope:
      - check: *generated
        mode: dynamic
        stage: *backend
        shows: exception
        if: has(r"F\.conv2d")
      - {op: nn.functional.conv2d, mode: dynamic, calls: gradient, if: x.ndim == 3, shows: exception}
    witness: |
      shapes = (2, 2, 2), (2, 2, 2, 2), (2,)
      x, weight, bias = (torch.ones(shape, requires_grad=True) for shape in shapes)
      for tensor, axes in ((x, 3), (weight, 2), (bias, 1)):
          for axis in range(axes):
              torch._dynamo.maybe_mark_dynamic(tensor, axis)
      torch.compile(lambda *args: F.conv2d(*args, padding=1))(x, weight, bias).sum().backward()
      answer = bias.grad
    right: [9.0, 9.0]
    raises: "\\w+: cannot determine truth value of Relational"

  - name: compiled-product-with-zero-loses-nan
    reason: Inductor folds a product with 0 into zeros, though a factor is NaN or infinite.
    issue: https://github.com/pytorch/pytorch/pull/187580
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?m)\* 0$|zeros_like\(\w+\) \*", r"torch\.(inf|nan)|/ |with NaN")
      where: isnan(right) & (got == 0)
    witness: |
      answer = torch.compile(lambda x: x * 0)(torch.tensor([torch.inf]))
    right: nan
    wrong: 0.0

  - name: compiled-multiple-of-arange-wraps
    reason: Inductor multiplies an int64 arange in 32 bits.
    issue: https://github.com/pytorch/pytorch/issues/183901
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)arange\(.*\* (1500000000|65537.*65537)")
    witness: |
      def spread(x):
          return x + torch.arange(5, device=x.device) * 1500000000


      answer = torch.compile(spread)(torch.zeros(2, 5, dtype=torch.int64))[0, -1]
    right: 6000000000
    wrong: 1705032704

  - name: compiled-arange-to-bool
    reason: Inductor's cast of a floating-point arange to bool is false for some values other than 0.
    seen: the CPU
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)arange\(.*\.to\(torch\.bool\)")
    witness: |
      def truth(x):
          return torch.arange(7, 0, -1, dtype=x.dtype, device=x.device).to(torch.bool)


      answer = torch.compile(truth)(torch.ones(1))[1]
    right: "True"
    wrong: "False"

  - name: compiled-write-after-indexed-write-reads-itself
    reason: After an indexed write to an input, Inductor's next write reads elements that it has changed.
    issue: https://github.com/pytorch/pytorch/issues/198270
    seen: the CPU
    scope:
      check: *generated
      stage: *backend
      if: >-
        has(r"(?s)(\w+(\[(torch.arange|\w+ > 0|x\d).*\] =|\.index_\w+_\()).*(flip|roll|\[:-1\])",
        r"(?s)((\.\w+_\(|\] [+*]?= ).*){2}")
    witness: |
      def update(x):
          x[torch.arange(2, device=x.device)] = x * 2
          x.add_(x.flip(0))


      x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
      torch.compile(update)(x)
      answer = x[1]
    right: [8.0, 12.0]
    wrong: [14.0, 20.0]

  - name: compiled-masked-write-is-lost
    reason: Inductor loses a write through a mask to an input that was just written by index.
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)(\w+)\[(torch.arange|x\d).*\] = .*\1\[\1 > 0\] =")
    witness: |
      def update(x):
          x.add_(1)
          x[torch.arange(2, device=x.device)] = x * 2
          x[x > 0] = 2


      x = torch.ones(2, 2)
      torch.compile(update)(x)
      answer = x[0]
    right: [2.0, 2.0]
    wrong: [4.0, 4.0]

  - name: compiled-write-through-as-strided-of-sliced
    reason: A write through as_strided is traced on a dense copy, which a sliced input's strides exceed.
    seen: the CPU and CUDA
    scope:
      check: *generated
      shows: exception
      if: has(r"\.as_strided\(", "sliced|offset")
    witness: |
      def fill(x):
          x.as_strided(x.shape, x.stride())[...] = 1


      x = torch.zeros(4)[1::2]
      torch.compile(fill)(x)
      answer = x
    right: [1.0, 1.0]
    raises: "BackendCompilerFailed: as_strided_scatter: .* out of bounds"

  - name: compiled-gradient-of-constant-index
    reason: Inductor cannot vectorise an accumulation whose index it has folded into a constant.
    seen: the CPU
    scope:
      check: *generated
      shows: exception
      if: has(r"\w+ % \w+\.(numel|shape)", r"[\[ ]1[,\]]|\d\[\]")
    witness: |
      x = torch.ones(1, requires_grad=True)
      taken = torch.compile(lambda x, index: F.elu(x.take(index % 1)))(x, torch.tensor([0, 1]))
      (answer,) = torch.autograd.grad(taken.sum(), x)
    right: 2.0
    raises: "InductorError: ^AssertionError:\\s*$"

  - name: compiled-index-add-reads-its-own-result
    reason: Inductor makes index_add write in place, though its target is its source too.
    issue: https://github.com/pytorch/pytorch/pull/185450
    seen: the CPU
    scope:
      check: *generated
      stage: *backend
      if: has(r"(t\d+)\.index_(add|put|copy)\(.*, \1\b")
    witness: |
      def add(x, index):
          y = (x * 0.5).floor()
          return y.index_add(2, index, y)


      answer = torch.compile(add)(torch.full((2, 2, 2, 2), 2.0), torch.tensor([1, 0]))[0, 0, :, 0]
    right: [2.0, 2.0]
    wrong: [3.0, 2.0]

  - name: compiled-view-of-loop-result
    reason: In training, AOTAutograd cannot rebuild a returned view of the result of while_loop.
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: AOTAutograd
      shows: exception
      if: has(r"while_loop\(", r"return \[\w+, ")
    witness: |
      def loop(x):
          start = torch.zeros((), dtype=torch.int32, device=x.device), x
          y = torch.while_loop(lambda i, v: i < 1, lambda i, v: (i + 1, v + i), start)[1]
          return y, y.detach()


      with torch._dynamo.config.patch(capture_scalar_outputs=True):
          answer = torch.compile(loop)(torch.ones(2, 2, requires_grad=True))[1].sum()
    right: 4.0
    raises: "AssertionError: incorrect out shape after application of ViewMeta"

  - name: compiled-maximum-of-8-bit-arange
    reason: Inductor's maximum of an 8-bit arange takes in the lanes of a vector beyond its end.
    seen: the CPU with AVX2; not tried on CUDA
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)arange\(.*\.(amax|max)\(", "int8")
    witness: |
      largest = torch.compile(lambda x: torch.arange(8, dtype=x.dtype, device=x.device).amax(0))
      answer = largest(torch.ones(2, dtype=torch.uint8)) == 7
    right: "True"
    wrong: "False"

  - name: compiled-flip-of-a-scalar
    reason: Inductor cannot flip a tensor without dimensions.
    seen: the CPU and CUDA, with 2.11
    scope:
      check: *generated
      stage: *backend
      shows: exception
      if: has(r"\.flip\(")
    witness: |
      answer = torch.compile(lambda x: x.flip(0))(torch.tensor(3.0))
    right: 3.0
    raises: "InductorError: IndexError"

  - name: compiled-sum-of-padded-pool
    reason: Inductor writes a pooled tensor with dense strides, and reduces it with padded ones.
    issue: https://github.com/pytorch/pytorch/issues/180956
    seen: CUDA
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)avg_pool2d\(.*\.flatten\(.*\.(sum|mean|logsumexp)\(")
    witness: |
      def pooled(x):
          return F.adaptive_avg_pool2d(x, 7).flatten(1).sum(-1)


      x = torch.arange(264.0).view(2, 33, 2, 2) % 7
      answer = torch.compile(pooled)(x).allclose(pooled(x), 0.001)
    right: "True"
    wrong: "False"

  - name: compiled-gradient-of-transposed-index-copy
    reason: In training, a transposed result of index_copy does not compile.
    seen: the CPU and CUDA, with 2.11
    scope:
      check: *generated
      stage: *backend
      shows: exception
      if: has(r"\.index_copy\(", "requires_grad")
    witness: |
      x, row = (torch.zeros(1, 2, requires_grad=True) for _ in range(2))
      update = torch.compile(lambda x, index, row: F.gelu(x.index_copy(0, index, row).t()))
      (answer,) = torch.autograd.grad(update(x, torch.tensor([0]), row).sum(), row)
    right: [0.5, 0.5]
    raises: "BackendCompilerFailed: AssertionError: n=copy_"

  - name: compiled-scatter-into-overlapping-windows
    reason: Inductor scatters in place into the windows of unfold, which overlap.
    seen: the CPU and CUDA
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)unfold\(\d, 2, 1.*t\d+\.(index_(add|put|copy|fill)|scatter\w*)\(")
    witness: |
      def add(x, index, rows):
          return x.index_add(0, index, x).unfold(1, 2, 1).index_add(0, index, rows)


      operands = torch.zeros(2, 3), torch.tensor([1, 0]), torch.ones(2, 2, 2)
      answer = torch.compile(add)(*operands)[0]
    right: [1.0, 1.0, 1.0, 1.0]
    wrong: [1.0, 2.0, 2.0, 1.0]

  - name: compiled-as-strided-after-cumsum-in-place
    reason: Inductor takes as_strided of a dense copy of a sliced input, with the input's strides.
    seen: the CPU, with 2.16
    scope:
      check: *generated
      stage: *backend
      shows: exception
      if: has(r"(?s)_\(.*\.as_strided\(", "sliced|offset")
    witness: |
      def fill(x, values):
          x.cumsum_(0)
          x.as_strided(x.shape, x.stride())[...] = values


      x = torch.zeros(5)[1::2]
      torch.compile(fill)(x, torch.ones(2))
      answer = x
    right: [1.0, 1.0]
    raises: "InductorError: as_strided.* requires \\d+ elements"

  - name: fused-attention-ignores-transposed-mask
    reason: Inductor fuses a chain into attention, and misreads a mask that is transposed.
    seen: the CPU and CUDA, with 2.11
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)@.*\+ \w+\.t\(\).*\.softmax\(.*@")
    witness: |
      def attend(q, k, v, mask):
          q, k, v = (each.permute(0, 2, 1, 3) for each in (q, k, v))
          return (q @ k.transpose(-2, -1) / 4.0 + mask.t()).softmax(-1) @ v


      q = torch.arange(64.0).view(1, 4, 4, 4).bfloat16() % 5
      inputs = q, q % 3, q + 1, q[0, 0].clone()
      answer = torch.compile(attend)(*inputs).allclose(attend(*inputs), 0.05)
    right: "True"
    wrong: "False"

  - name: compiled-copy-of-input-is-made-too-late
    reason: Inductor copies one input into another only after a later write to the first.
    seen: the CPU and CUDA, with 2.11
    scope:
      check: *generated
      stage: *backend
      detail: ^the input
      if: has(r"(?s)(\w+)\[.*\] = .*\.copy_\(\1\).*\1\[.*\] = ", r"squeeze_\(|transpose_\(")
    witness: |
      def update(x, y, other):
          y[y > 0] = 2
          x.copy_(y)
          y[1:] = y[:-1] * 1
          other.squeeze_(0)


      x, y = torch.zeros(2, 2), torch.tensor([[1.0, 1.0], [-1.0, -1.0]])
      torch.compile(update)(x, y, torch.ones(2, 1))
      answer = x[1, 1]
    right: -1.0
    wrong: 2.0

  - name: compiled-index-put-reads-its-own-input
    reason: Inductor makes index_put write to an input that is written anyway, and is its source too.
    seen: the CPU and CUDA, with 2.11
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)(x\d+)\.\w+_\(.*\1\.index_(add|put|copy)\(")
    witness: |
      def put(x, index):
          x.copy_(x)
          return x.index_put((index,), x, accumulate=True)


      x = torch.ones(2, 2)
      torch.compile(put)(x, torch.tensor([1, 0]))
      answer = (x == 1).all()
    right: "True"
    wrong: "False"

  - name: compiled-index-add-is-overwritten
    reason: Inductor makes index_add write to an input, and a later write to that input ruins the result.
    seen: the CPU and CUDA, with 2.11
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)(x\d+)\.index_(add|put|copy)\(.*\1\.\w+_\(")
    witness: |
      def add(x, index, values):
          result = x.index_add(0, index, values, alpha=2)
          x.zero_()
          return result


      answer = torch.compile(add)(torch.zeros(2), torch.tensor([1, 0]), torch.ones(2))
    right: [2.0, 2.0]
    wrong: [0.0, 0.0]

  - name: compiled-norm-of-embeddings-under-autocast
    reason: Under autocast, Inductor's kernel for a norm of embeddings and a product is wrong.
    issue: https://github.com/pytorch/pytorch/issues/191433
    seen: CUDA
    scope:
      check: "*programs.autocast*"
      stage: *backend
      if: has(r"(?s)F\.embedding.*F\.embedding.*F\.linear.*\.mean\(")
    witness: |
      def embed(tokens, tables, x, weight, scale):
          y = F.embedding(tokens[..., 0], tables[0])
          for field in range(1, 5):
              y = y + F.embedding(tokens[..., field], tables[field])
          y = y + F.linear(x, weight)
          return y * (y.pow(2).mean(-1, keepdim=True) + 0.01).rsqrt() * scale


      def counted(*shape, period):
          return torch.arange(torch.Size(shape).numel()).view(shape) % period


      tables = [counted(4, 192, period=n).float() for n in (5, 7, 11, 13, 17)]
      x, weight = counted(96, 8, 2, period=7).float(), counted(192, 2, period=5).float()
      inputs = counted(96, 8, 5, period=4), tables, x, weight, torch.ones(192)
      with torch.autocast(x.device.type, torch.bfloat16):
          answer = torch.compile(embed)(*inputs).allclose(embed(*inputs), atol=0.1)
    right: "True"
    wrong: "False"

  - name: compiled-flatten-of-written-input-copies
    reason: AOTAutograd forgets a permuted input's strides after an indexed write, so flatten copies.
    seen: the CPU
    scope:
      check: *generated
      shows: view
      stage: AOTAutograd
      detail: should share memory
      if: has(r"(?s)(_\(|\] [+*]?= ).*\.(flatten|reshape)\(", "transposed|channels-last")
    witness: |
      def update(x, index, values):
          x.index_add_(0, index, values)
          return x.transpose(0, 1).flatten(1)


      x = torch.empty_strided((2, 2, 2), (2, 4, 1)).zero_()
      torch.compile(update)(x, torch.tensor([1, 0]), torch.ones(2, 2, 2)).zero_()
      answer = x.sum()
    right: 0.0
    wrong: 8.0

  - name: compiled-windows-of-windows-are-a-copy
    reason: Inductor returns a copy for the windows of the windows of another result.
    seen: the CPU
    scope:
      check: *generated
      shows: view
      stage: *backend
      detail: should share memory
      if: has(r"(?s)\.unfold\(.*\.unfold\(")
    witness: |
      def both(x, column):
          y = x.select_scatter(column, 2, 0)
          return y, y.unfold(0, 2, 1).unfold(0, 2, 2)


      y, windows = torch.compile(both)(torch.ones(3, 3, 3), torch.ones(3, 3))
      y.zero_()
      answer = windows.max()
    right: 0.0
    wrong: 1.0

  - name: compiled-copy-into-detached-loses-gradient
    reason: Inductor loses the gradient of what is copied into a view that detaches an input.
    seen: the CPU
    scope:
      check: *generated
      stage: *backend
      detail: ^the gradient
      if: has(r"(?s)(\.detach\(\)|\.view\((\w+\.dtype|torch\.)).*\n +t\d+(\.\w+_\(|\[)")
    witness: |
      x, y = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2, requires_grad=True)
      answer = torch.compile(lambda x, y: y.view(y.dtype).copy_(x))(x, y).requires_grad
    right: "True"
    wrong: "False"

  - name: compiled-alias-of-sliced-input-after-index-add
    reason: Inductor loses an indexed write to a sliced input, if an alias of it is returned.
    seen: the CPU, with 2.16
    scope:
      check: *generated
      stage: *backend
      if: has(r"(?s)(x\d+)\.index_\w+_\(.*= \1(\[|\.view|\.detach)", "sliced")
    witness: |
      def update(x, index, values):
          x.index_add_(0, index, values)
          return x[:]


      x = torch.zeros(2, 5, dtype=torch.int64)[:, :2]
      values = torch.ones(2, 2, dtype=torch.int64).T
      answer = torch.compile(update)(x, torch.tensor([1, 0]), values).sum()
    right: 4
    wrong: 0

  - name: compiled-views-of-one-result-come-apart
    reason: Inductor returns two views of a result that it has written to in separate memory.
    seen: the CPU
    scope:
      check: *generated
      shows: view
      stage: *backend
      detail: should share memory
      if: has(r"(?s)\.index_(add|put|copy|fill)\(.*\.expand.*\] = .*x\d+\.\w+_\(")
    witness: |
      def views(x, index, column):
          y = x.index_add(0, index, torch.ones_like(x))
          first_row = y.narrow(0, 0, 1).expand_as(y)
          y[:, -1] = column
          whole = y.squeeze(0)
          x.add_(whole)
          return first_row, whole


      first_row, whole = torch.compile(views)(torch.ones(2, 2), torch.tensor([1, 0]), torch.ones(2))
      whole.zero_()
      answer = first_row.max()
    right: 0.0
    wrong: 2.0

  - name: compiled-gradient-after-transpose-in-place
    reason: Inductor expects the wrong strides for the gradient of a result transposed in place.
    seen: the CPU
    scope:
      check: *generated
      stage: *backend
      shows: exception
      if: has(r"(?s)\.transpose_\(.*\.copy_\(", "requires_grad")
    witness: |
      def turned(x):
          y = x.flip(2).flip(2)
          y.transpose_(2, 0)
          y.copy_(y)
          return y


      x = torch.ones(2, 2, 2, requires_grad=True)
      answer = torch.autograd.grad(torch.compile(turned)(x), x, torch.ones(2, 2, 2))[0].sum()
    right: 8.0
    raises: "AssertionError: expected size"

  - name: compiled-two-loops-with-symbolic-sizes
    reason: In training with symbolic sizes, AOTAutograd cannot trace a while_loop after another.
    seen: the CPU
    scope:
      check: "*programs.*training"
      mode: dynamic
      stage: AOTAutograd
      shows: exception
      if: has(r"(?s)while_loop\(.*while_loop\(")
    witness: |
      def doubled(x):
          start = torch.zeros((), dtype=torch.int32, device=x.device), x.contiguous()
          return torch.while_loop(lambda i, v: i < 1, lambda i, v: (i + 1, v * 2), start)[1]


      x = torch.ones(2, 3, requires_grad=True)
      with torch._dynamo.config.patch(capture_scalar_outputs=True):
          result = torch.compile(lambda x: doubled(doubled(x)), dynamic=True)(x)
          answer = torch.autograd.grad(result.sum(), x)[0][0, 0]
    right: 4.0
    raises: "AssertionError: when lifting it to input"

  - name: compiled-view-of-written-input-loses-its-offset
    reason: With symbolic sizes, AOTAutograd rebuilds a view of a written input without its offset.
    seen: the CPU, with 2.11 and 2.13
    scope:
      check: *generated
      mode: dynamic
      stage: AOTAutograd
      if: has(r"(?s)(x\d+)\.\w+_\(.*= \1\.(reshape|view)\(\1\.shape", "offset")
    witness: |
      def update(x):
          x.add_(1)
          return x.reshape(x.shape[::-1])


      answer = torch.compile(update, dynamic=True)(torch.arange(4.0)[1:].detach())
    right: [2.0, 3.0, 4.0]
    wrong: [0.0, 2.0, 3.0]
