"""The checked loop transformations. `schedule/steps.py` makes each a method."""
