"""Seeded random programs, compared with XLA:CPU.

Every float in a program is a whole number that its dtype holds exactly. So no order of summation
and no choice of precision changes a result, and any difference at all is a fault.
"""
