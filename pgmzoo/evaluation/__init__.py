"""Likelihoods, partition functions, and the draws that annealing gives on the way."""
