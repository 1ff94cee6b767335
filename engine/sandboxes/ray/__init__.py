"""Sandboxes on the nodes of a Ray cluster.

    engine ──socket──▶ bridge ──Ray calls──▶ relay ──socket──▶ host ──▶ docker or bubblewrap
    └─ the operator's machine ─┘             └────────────── each node ──────────────────┘

Each request, and each shell in a sandbox, is one connection from end to end. Closing it cancels
the work. The bridge and the hosts end when their input does, so neither outlives the engine.
"""
