"""The pooling code: steps that each transform one tile. docs/kernels.md has a table of them.

The functions here run once, at compile time, and emit LLVM vector code as they go.
"""
