"""Brute force for DBMs and DBNs: the probability of every joint state, by the definitions."""

import numpy as np
import torch
from oracle import all_states
from torch.distributions import Bernoulli

import pgmzoo as pz


def randomised(model, scale=1.0, seed=0):
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        spread = 0.5 if name.startswith("recognition") else scale
        parameter.detach().copy_(spread * torch.randn(parameter.shape, generator=generator))
    return model


def random_dbm(sizes, scale=1.0, seed=0):
    return randomised(pz.DBM(sizes), scale, seed)


def random_dbn(sizes, scale=1.0, seed=0, classes=0, **options):
    dbn = pz.DBN(sizes, **options)
    if classes:
        rows = np.zeros((classes, sizes[0]))
        dbn.fit(rows, labels=[f"class {n}" for n in range(classes)], method="cd", epochs=1)
    return randomised(dbn, scale, seed)


def joint_states(model):
    return torch.tensor(all_states(sum(model.sizes))).split(model.sizes, dim=1)


def log_joint(model, by_class=False):
    """Shape (visible states, hidden states); `by_class` puts the label units in front."""
    layers = joint_states(model)
    weights, biases = ([p.cpu().double() for p in part] for part in (model.weights, model.biases))
    if model.family == "dbm":
        scores = sum(layer @ bias for layer, bias in zip(layers, biases, strict=True))
        scores = scores + sum((layers[n] @ w * layers[n + 1]).sum(1) for n, w in enumerate(weights))
        return scores.log_softmax(0).view(2 ** model.sizes[0], -1)
    weight, bias, top_bias = (p.cpu().double() for p in model.top.parameters())
    classes = len(bias) - model.sizes[-2]
    labels = torch.eye(classes).double() if classes else torch.zeros(1, 0).double()
    scores = []
    for label in labels:
        below = torch.cat([layers[-2], label.expand(len(layers[-2]), -1)], dim=1)
        scores.append(below @ bias + layers[-1] @ top_bias + (below @ weight * layers[-1]).sum(1))
    scores = torch.stack(scores)
    for n, w in enumerate(weights):
        scores = scores + Bernoulli(logits=layers[n + 1] @ w + biases[n]).log_prob(layers[n]).sum(1)
    joint = (scores - scores.logsumexp((0, 1))).view(len(labels), 2 ** model.sizes[0], -1)
    return joint if by_class else joint.logsumexp(0)


def log_marginal(model):
    return log_joint(model).logsumexp(1).detach()


def posterior_means(model):
    """For every visible state, all hidden units side by side."""
    return log_joint(model).softmax(1).detach() @ torch.tensor(all_states(sum(model.sizes[1:])))


def dbn_elbo(dbn):
    """For every visible state, under the recognition weights, with the top layer summed out."""
    log_p = log_joint(dbn).view(-1, 2 ** dbn.sizes[-1]).logsumexp(1)
    layers = torch.tensor(all_states(sum(dbn.sizes[:-1]))).split(dbn.sizes[:-1], dim=1)
    log_q = 0
    for n, net in enumerate(dbn.recognition.layers):
        logits = (layers[n] - net.centre.cpu()) @ net.weights[0].cpu().double() + net.biases[
            0
        ].cpu()
        log_q = log_q + Bernoulli(logits=logits).log_prob(layers[n + 1]).sum(1)
    return (log_q.exp() * (log_p - log_q)).view(2 ** dbn.sizes[0], -1).sum(1)


def factorial_bound(model, means):
    """The bound of independent hidden units with these means, one row for each visible state."""
    hidden = torch.tensor(all_states(sum(model.sizes[1:])))
    log_q = Bernoulli(means.cpu().double().unsqueeze(1)).log_prob(hidden).sum(-1)
    return (log_q.exp() * (log_joint(model).detach() - log_q)).sum(1)
