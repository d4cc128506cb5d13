"""A Kalman (Rauch-Tung-Striebel) smoother for a scalar state on a tree instead of a time line.

The model is, for each node but the root::

    state[node] = transition[node] * state[parent[node]] + noise of process_variance[node]
    observation[node] = state[node] + noise of variance 1 / precision[node]

An information filter runs from the tips to the root, and the smoothing pass runs back out.
"""

import numpy as np

from silvapoint_models.parallel import kernel


@kernel
def kalman_smooth(
    parent: np.ndarray,
    transition: np.ndarray,
    process_variance: np.ndarray,
    observation: np.ndarray,
    precision: np.ndarray,
) -> np.ndarray:
    """The posterior mean (S,) of the states. Parents come before their children.

    A ``precision`` of 0 marks a node that was not observed. The root has a flat prior.
    """
    # What the observations at and beyond each node say of its state.
    filtered_precision = precision.copy()
    information = precision * observation
    for node in range(len(parent) - 1, 0, -1):
        gain = transition[node] / (1 + process_variance[node] * filtered_precision[node])
        filtered_precision[parent[node]] += gain * transition[node] * filtered_precision[node]
        information[parent[node]] += gain * information[node]
    state = np.empty(len(parent))
    state[0] = information[0] / (filtered_precision[0] + 1e-9)
    for node in range(1, len(parent)):
        predicted = transition[node] * state[parent[node]]
        state[node] = (predicted + process_variance[node] * information[node]) / (
            1 + process_variance[node] * filtered_precision[node]
        )
    return state
