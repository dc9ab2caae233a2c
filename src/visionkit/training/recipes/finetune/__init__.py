"""The recipe that trains a torch network step by step."""
