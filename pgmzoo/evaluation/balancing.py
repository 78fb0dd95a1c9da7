"""Giving separate modes the weights that they have in the data.

Persistent chains cannot cross between such modes, so training has no say in their weights, which
wander by several nats. AIS measures them. Modes differ in many units, so a very small change of
the parameters moves one mode's weight and leaves its shape: this finds the smallest that does.
"""

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, Pair, State
from pgmzoo.core.graphs import times
from pgmzoo.evaluation.partition import Annealer
from pgmzoo.inference.gibbs import make_chains
from pgmzoo.inference.modes import WILD

_ROUGH = 2.0  # A variance of log-weights past which a mode's weight is not to be trusted.
_RIDGE = 3.0  # Keeps modes that are much alike from being forced apart.


def balance(energy: Energy, annealer: Annealer, data: State, generator: Generator) -> bool:
    """Change the weights and biases in place, if most of the data lies in well-measured modes."""
    atlas, log_masses = annealer.atlas, torch.from_numpy(annealer.log_masses)
    places = atlas.locate(make_chains(energy, data, generator).sweep(5).state).cpu()
    counts = places[places != WILD].bincount(minlength=atlas.modes).double()
    separate = [min(run.region) for run in annealer.runs[1:] if run.variance < _ROUGH]
    if len(separate) < 2 or counts[separate].sum() < len(places) / 2:
        return False
    shares = (counts + 0.2) / (counts + 0.2).sum()
    wanted = (shares.log() - log_masses.log_softmax(0)).clamp(-10, 10)
    # A mode with no data needs changing only if it is too heavy.
    chosen = ((counts > 0) | (wanted < 0)) & log_masses.isfinite()
    shares, wanted = (part[chosen].to(atlas.centres) for part in (shares, wanted))

    members = torch.nn.functional.one_hot(atlas.places)[:, chosen].to(shares)
    means = {a: (members / members.sum(0)).T @ value.double() for a, value in atlas.scouts.items()}
    centres = {a: shares @ mean / shares.sum() for a, mean in means.items()}
    apart = {a: mean - centres[a] for a, mean in means.items()}
    # Adding Σ_j α_j a_j b_jᵀ to centered weights raises mode k's score by Σ_j α_j likeness_jk.
    likeness = sum(_likeness(energy, pair, apart) for pair in energy.weights)
    system = likeness + _RIDGE * torch.eye(len(wanted)).to(wanted)
    amounts = torch.linalg.solve(system + 1e4, wanted)  # The constant frees a common shift.
    for (a, b), weight in energy.weights.items():
        change = energy.products((a, b), apart[a], amounts.unsqueeze(1) * apart[b])
        weight += change
        energy.biases[a] -= times(centres[b], energy.matrix((a, b), change).T)
        energy.biases[b] -= times(centres[a], energy.matrix((a, b), change))
    return True


def _likeness(energy: Energy, pair: Pair, apart: State) -> Tensor:
    left, right = apart[pair[0]], apart[pair[1]]
    if pair not in energy.graphs:
        return (left @ left.T) * (right @ right.T)
    modes = zip(left.split(1), right.split(1), strict=True)
    features = torch.stack([energy.products(pair, a, b) for a, b in modes])
    return features @ features.T
