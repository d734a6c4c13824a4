schema: 1
title: Collectives
defects:
  - name: gloo-all-reduce-ignores-strides
    reason: Gloo's all_reduce takes a view with gaps for dense memory, so it sums the wrong elements and overwrites those in the gaps.
    seen: the CPU with torch 2.11, 2.13 and 2.16, and CUDA tensors
    notes: Its reduce_scatter is made of all_reduce. The witness runs two ranks in one process.
    scope:
      check: "*_rank*.views"
      op: [all_reduce, reduce_scatter]
      detail: with gloo, .* of strided tensors
    witness: |
      import os, sys, torch.distributed as dist
      from concurrent.futures import ThreadPoolExecutor
      from unittest.mock import patch

      loopback = patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
      store = dist.HashStore()
      with loopback, ThreadPoolExecutor(2) as pool:
          ranks = list(pool.map(lambda rank: dist.ProcessGroupGloo(store, rank, 2), range(2)))
      xs = [torch.ones(8)[::2] for _ in ranks]
      for work in [rank.allreduce([x]) for rank, x in zip(ranks, xs)]:
          work.wait()
      answer = xs[0]
    right: [2.0, 2.0, 2.0, 2.0]
    wrong: [2.0, 2.0, 1.0, 1.0]

  - name: gloo-rooted-collectives-ignore-strides
    reason: Gloo's broadcast, scatter and reduce take a view with gaps for dense memory, so they fill half of it and overwrite the gaps.
    seen: the CPU with torch 2.11, 2.13 and 2.16, and CUDA tensors
    scope:
      check: "*_rank*.views"
      op: [broadcast, scatter, reduce]
      detail: with gloo, .* of strided tensors
    witness: |
      import os, sys, torch.distributed as dist
      from concurrent.futures import ThreadPoolExecutor
      from unittest.mock import patch

      loopback = patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
      store = dist.HashStore()
      with loopback, ThreadPoolExecutor(2) as pool:
          ranks = list(pool.map(lambda rank: dist.ProcessGroupGloo(store, rank, 2), range(2)))
      xs = [torch.full((8,), value)[::2] for value in (731.0, 0.0)]
      for work in [rank.broadcast([x]) for rank, x in zip(ranks, xs)]:
          work.wait()
      answer = (xs[1] == 731).int()
    right: [1, 1, 1, 1]
    wrong: [1, 1, 0, 0]

  - name: gloo-sums-bools-as-bytes
    reason: Gloo's sum of two trues is a bool whose byte is 2, which is no valid bool.
    seen: the CPU with torch 2.11, 2.13 and 2.16, and CUDA tensors
    scope:
      check: "*_rank*.reduces"
      op: [all_reduce, reduce, reduce_scatter, reduce_scatter_tensor]
      dtype: bool
      detail: with gloo, .* with SUM gives bytes of 0 or 1
    witness: |
      import os, sys, torch.distributed as dist
      from concurrent.futures import ThreadPoolExecutor
      from unittest.mock import patch

      loopback = patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
      store = dist.HashStore()
      with loopback, ThreadPoolExecutor(2) as pool:
          ranks = list(pool.map(lambda rank: dist.ProcessGroupGloo(store, rank, 2), range(2)))
      xs = [torch.tensor([True]) for _ in ranks]
      for work in [rank.allreduce([x]) for rank, x in zip(ranks, xs)]:
          work.wait()
      answer = xs[0].view(torch.uint8)
    right: 1
    wrong: 2

  - name: gloo-cannot-gather-into-a-stack
    reason: Gloo's all_gather_into_tensor raises for an output of the documented stacked shape.
    seen: the CPU with torch 2.11, 2.13 and 2.16, and CUDA tensors
    scope: {check: "*_rank*.stacked", op: all_gather_into_tensor, shows: exception}
    witness: |
      import os, sys, torch.distributed as dist
      from unittest.mock import patch

      loopback = patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
      with loopback:
          dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
      try:
          answer = torch.zeros(1, 2)
          dist.all_gather_into_tensor(answer, torch.ones(2))
      finally:
          dist.destroy_process_group()
    right: [1.0, 1.0]
    raises: "RuntimeError: ProcessGroupGloo::allgather: invalid tensor size"

  - name: gloo-cannot-scatter-a-stack
    reason: Gloo's reduce_scatter_tensor raises for an input of the documented stacked shape.
    seen: the CPU with torch 2.11, 2.13 and 2.16, and CUDA tensors
    scope: {check: "*_rank*.stacked", op: reduce_scatter_tensor, shows: exception}
    witness: |
      import os, sys, torch.distributed as dist
      from unittest.mock import patch

      loopback = patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
      with loopback:
          dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
      try:
          answer = torch.zeros(2)
          dist.reduce_scatter_tensor(answer, torch.ones(1, 2))
      finally:
          dist.destroy_process_group()
    right: [1.0, 1.0]
    raises: 'RuntimeError: Check failed: outputShape\[0\] \* worldSize == inputShape'

  - name: gloo-reduce-scatter-always-sums
    reason: Gloo's reduce_scatter sums, whichever reduction it is asked for. So FSDP's gradients are not averaged.
    seen: the CPU with torch 2.8
    scope:
      - check: "*_ranks.reduces"
        op: [reduce_scatter, reduce_scatter_tensor]
        detail: with gloo, .* with (PRODUCT|MIN|MAX|BAND|BOR|BXOR) gives
      - {check: "*_ranks.training_step", op: fully_shard, detail: with gloo}
    witness: |
      import os, sys, torch.distributed as dist
      from concurrent.futures import ThreadPoolExecutor
      from unittest.mock import patch

      loopback = patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
      store = dist.HashStore()
      with loopback, ThreadPoolExecutor(2) as pool:
          ranks = list(pool.map(lambda rank: dist.ProcessGroupGloo(store, rank, 2), range(2)))
      xs, options = [torch.zeros(1) for _ in ranks], dist.ReduceScatterOptions()
      options.reduceOp = dist.ReduceOp.MAX
      parts = [[torch.ones(1), torch.ones(1)]]
      for work in [rank.reduce_scatter([x], parts, options) for rank, x in zip(ranks, xs)]:
          work.wait()
      answer = xs[0]
    right: 1.0
    wrong: 2.0

  - name: gloo-gather-ignores-strides
    reason: Gloo's gather takes an input with gaps for dense memory.
    seen: the CPU with torch 2.8
    scope: {check: "*_rank*.views", op: gather, detail: "with gloo, .* of strided tensors gives"}
    witness: |
      import os, sys, torch.distributed as dist
      from unittest.mock import patch

      loopback = patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
      with loopback:
          dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
      try:
          answer = torch.zeros(2)
          dist.gather(torch.arange(4.0)[::2], [answer])
      finally:
          dist.destroy_process_group()
    right: [0.0, 2.0]
    wrong: [0.0, 1.0]

  - name: gloo-aborts-on-a-stack
    reason: Gloo's reduce_scatter_tensor ends the process for an input of the documented stacked shape.
    seen: the CPU with torch 2.8 and 2.9
    scope: {check: "*_rank*.stacked", op: reduce_scatter_tensor, shows: crash}
    witness: |
      import os, sys, torch.distributed as dist
      from unittest.mock import patch

      loopback = patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
      with loopback:
          dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
      try:
          answer = torch.zeros(2)
          dist.reduce_scatter_tensor(answer, torch.ones(1, 2))
      finally:
          dist.destroy_process_group()
    right: [1.0, 1.0]
