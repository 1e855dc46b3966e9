"""The election's hand-set numbers. simulations/proportional-ablation.toml tries each term."""

DECAY = 4
"""A voter's say is its weight / (1 + seats had / this) ** this."""

CAMP_SHARE = 0.6
"""The smaller camp has its full say until it holds this much of its proportional share."""

CAMP_DEBT = 1.5
"""From then on, each unit of a voter's dissent counts as this many seats had."""

INCUMBENCY = 1.5
"""The score of a reopened seat's holder is multiplied by this."""

REOPENINGS = 5
"""At most this many seats are contested again, oldest first: they were filled knowing least."""

SHORTLIST, PER_SEAT = 10, 3
"""The finalists of a contest: at least so many in all, and so many for each seat at stake."""

PACE = 20
"""A contest fills one more seat for every this many filled: later seats overlap less."""

ROUND_BUDGET = 100
"""No seat is reopened if that could take the run past this many rounds."""

JURY = 1000
"""Under partial participation, a question stays open until this many, or all, were asked."""
