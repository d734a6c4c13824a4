# Read from source, which has CUDA's race. defects/ describes it.
schema: 1
defects:
  - {name: embedding-renorm-race}
