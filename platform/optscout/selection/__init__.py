"""Learning which algorithms to run, and measuring honestly how well that works.

A saved selector with a forest loads and runs with the light wheel's packages alone.
"""
