"""The sentence classifier, which says how well a sentence tells its class from the others."""

from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.narrator import END


class SentenceClassifier(nn.Module):
    def __init__(self, words: int, classes: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.output = nn.Linear(width, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        """Logits [N, K] for `tokens` [N, T].

        The paper reads the last state. Each unit's largest value learns in far fewer steps, and
        gives nothing for saying a thing twice.
        """
        states = self.lstm(self.embed(tokens))[0].masked_fill((tokens == END)[..., None], -1)
        return self.output(functional.dropout(states.amax(1), 0.2, self.training)).float()
