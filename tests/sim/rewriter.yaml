schema: 1
name: rewriter
extends: cpu
device_type: cpu
imports: [rewriter]
compile: {backend: rewriter}
