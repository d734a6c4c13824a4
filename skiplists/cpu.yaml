# Defects of stock PyTorch on the CPU that crash, or read undefined memory. defects/ describes them.
schema: 1
defects:
  - {name: tril-corrupts-the-heap, skip: true}
  - {name: lu-unpack-corrupts-the-heap, skip: true}
  - {name: compiled-tiled-atomic-add-overruns, skip: true, when: {backend: [inductor, ipex]}}
  - {name: compiled-bool-sum-with-alpha-overruns, skip: true, when: {backend: [inductor, ipex]}}
  - name: compiled-8-bit-division-crashes
    when: {backend: [inductor, ipex], torch: "<2.11"}
  - name: conv-transpose-bfloat16-weight-gradient
    when: {cpu_capability: AVX512}
  - {name: gloo-aborts-on-a-stack, when: {torch: "<2.11"}}
  - name: int8-weights-load-whole-vectors
    when: {cpu_capability: [AVX2, AVX512]}
