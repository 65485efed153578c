"""Python runs this as it starts, where this folder is on PYTHONPATH."""

import simulation

simulation.simulate()
