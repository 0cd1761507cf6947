listen: 127.0.0.1:4100
# The processor is emulated.
startTimeout: 2m
