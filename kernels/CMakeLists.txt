# Filled by the kernels layer.
