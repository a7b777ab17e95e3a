"""The cliff search: seeded programs as users write them, judged and timed beside XLA:CPU.

Unlike those of `tools.fuzz`, they have real-valued data and large sizes, so they meet the rounding
errors of long sums, and the shapes at which a kernel is right but slow.
"""
