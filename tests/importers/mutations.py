"""Seeded ways to damage a model file."""

import json
import os

import numpy as np

N_MUTATIONS = int(os.environ.get("QUICKWOOD_TEST_MUTATIONS", "400"))
NUMBERS = [-1, 0, 1, 2, 5, -7, 0.5, 2**24, 2**31 - 1, 2**31, 2**63 - 1, -(2**63), 10**30, np.inf, np.nan]
JUNK = [*NUMBERS, *map(str, NUMBERS), None, True, "", "text", "٣", [], {}, [[]], [{}], ["0"], [0.5], [-1] * 9]


def mutate_bytes(data, rng):
    at = rng.randrange(len(data))
    source = rng.randrange(len(data))
    inserted = rng.choice([b"", rng.randbytes(1), rng.randbytes(4), b"\xff" * 8, data[source : source + 20]])
    return data[:at] + inserted + data[at + rng.choice([len(inserted), 0, 1, 30]) :]


def mutate_json(data, rng):
    document = json.loads(data)
    containers, places = [document], []
    for container in containers:
        for key in container if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    container, key = rng.choice(places)
    if rng.random() < 0.2:
        del container[key]
    else:
        container[key] = rng.choice(JUNK)
    return json.dumps(document).encode()
