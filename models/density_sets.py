"""Bare fits of each family to the standard binary sets; validation rows choose the family."""

import json

import pandas as pd
from recipe import FOLDER

import pgmzoo as pz

UCI = ["adult", "connect4", "dna", "mushrooms", "nips"]
TWENTY = ["nltcs", "msnbc", "plants", "baudio", "dna", "msweb", "tmovie", "c20ng"]
SETS = [*(f"uci_binary/{n}" for n in UCI), *(f"twenty/{n}" for n in TWENTY), "silhouettes"]
FAMILIES = {
    "RBM": lambda columns: pz.RBM(columns, 200),
    "SBN": lambda columns: pz.SBN([columns, 100, 30]),
}
MOST_SCORED = 2000  # Validation rows, for the choice.


def measure(name: str) -> dict[str, object]:
    """Only the chosen model meets the test rows."""
    train, valid, test = pz.datasets.density(name)
    stem = FOLDER / name.replace("/", "-")
    models = {
        family: build(train.shape[1]).fit(
            train, valid=valid, seed=0, checkpoint=f"{stem}.{family}.checkpoint"
        )
        for family, build in FAMILIES.items()
    }
    choice = pz.compare(models, valid[:: -(-len(valid) // MOST_SCORED)], seed=0)["value"]
    found = models[choice.idxmax()].log_likelihood(test, seed=0)
    line = {
        "set": name,
        **choice[list(FAMILIES)].add_suffix(", validation"),
        "chosen": choice.idxmax(),
    }
    return line | {"test": found.value, "kind": found.kind, "±": found.interval[1] - found.value}


record = FOLDER / "density-sets.json"
lines = json.loads(record.read_text()) if record.exists() else []
for name in SETS[len(lines) :]:
    lines.append(measure(name))
    record.write_text(json.dumps(lines))
print(pd.DataFrame(lines).to_string(index=False, float_format="{:.2f}".format))
