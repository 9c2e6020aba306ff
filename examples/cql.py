"""Conservative Q-learning (Kumar et al. 2020): offline, distrust the actions that the data lacks.

cd examples && dqn train game=CartPole-v1 recipe=vector offline.source=RUN \
    +callbacks.cql._target_=cql.CQL
"""

import dqn


class CQL(dqn.Callback):
    capturable = True

    def __init__(self, weight=1.0):
        self.weight = weight

    def extra_loss(self, update):
        taken = update.q_values.gather(1, update.batch.actions[:, None])[:, 0]
        gap = update.q_values.logsumexp(dim=1) - taken
        update.log("cql/gap", gap)
        return self.weight * gap
