"""One preset of booster, grown on each fold in step until the loss on the held-out rows stops falling."""

from woodlot.learn.auto.presets import Preset
from woodlot.learn.boost.booster import Booster
from woodlot.learn.stopping import EarlyStopper, Scorer

PATIENCE = 1.2  # in rounds × learning rate, beyond a share of the best number of rounds
PATIENCE_SHARE = 0.3
MIN_IMPROVEMENT = 1e-4  # of the best loss so far


class Candidate:
    def __init__(self, preset: Preset, boosters: list[Booster], scorer: Scorer) -> None:
        self.preset, self.boosters, self._folds = preset, boosters, scorer.folds
        self.stopper = EarlyStopper(scorer, MIN_IMPROVEMENT)
        self.best_booster = boosters[0].snapshot()

    @property
    def n_rounds(self) -> int:
        return self.boosters[0].n_rounds

    @property
    def last_round(self) -> int:
        """Unless the loss falls again."""
        patience = PATIENCE_SHARE * self.stopper.best_rounds + PATIENCE / self.preset.params.learning_rate
        return int(min(self.stopper.best_rounds + patience, self.preset.max_rounds))

    def update(self) -> None:
        pairs = zip(self.boosters, self._folds, strict=True)
        if self.stopper.update(self.n_rounds, [booster.raw_scores_of(fold.test) for booster, fold in pairs]):
            self.best_booster = self.boosters[0].snapshot()
