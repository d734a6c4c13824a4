# With streams whose work is deferred, events, a caching allocator and graphs.
schema: 1
name: sim
extends: eager.yaml
setup: simdevice.runtime:start
