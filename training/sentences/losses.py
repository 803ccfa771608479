"""The paper's two losses."""

from torch import Tensor


def relevance(log_likelihoods: Tensor, mean_tokens: float) -> Tensor:
    """L_R: minus the mean log-probability of a token, from true sentences' sums [N]."""
    return -log_likelihoods.mean() / mean_tokens


def reinforce(log_likelihoods: Tensor, rewards: Tensor) -> Tensor:
    """For M sampled sentences of each photo [N, M]. With p(c | sentence) as reward, it is L_D.

    The mean reward of a photo's other samples is the baseline: less variance, and no bias.
    """
    baselines = (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
    return -((rewards - baselines) * log_likelihoods).mean()
