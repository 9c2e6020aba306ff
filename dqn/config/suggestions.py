"""For a setting that does not exist, the one that was probably meant."""

import difflib
from collections.abc import Collection

# Ours, and what CleanRL, Stable-Baselines3 and Dopamine call it. Units may differ.
PEER_NAMES = {
    "game": "env env_id env_name game_name",
    "steps": "total_timesteps n_timesteps timesteps num_steps",
    "device": "cuda",
    "env.num_envs": "n_envs",
    "env.sticky": "sticky_actions repeat_action_probability",
    "preprocess.stack": "frame_stack stack_size",
    "agent.discount": "gamma",
    "agent.n_step": "n_steps update_horizon",
    "agent.update_every_steps": "train_frequency train_freq update_period gradient_steps",
    "agent.target_sync_every_steps": (
        "target_network_frequency target_update_interval target_update_period"
    ),
    "optimizer.name": "optimizer",
    "optimizer.lr": "learning_rate",
    "optimizer.max_gradient_norm": "max_grad_norm",
    "exploration.initial_epsilon": "start_e exploration_initial_eps",
    "exploration.final_epsilon": "end_e exploration_final_eps epsilon_train",
    "exploration.decay_steps": "exploration_fraction epsilon_decay_period",
    "replay.capacity": "buffer_size replay_capacity",
    "replay.warmup_steps": "learning_starts min_replay_history",
    "eval.epsilon": "epsilon_eval",
    "eval.episodes": "n_eval_episodes eval_episodes",
    "eval.every_steps": "eval_freq",
    "episodes": "n_eval_episodes eval_episodes",
}


def suggestion(key: str, known: Collection[str]) -> str:
    """A sentence, after a space; or nothing."""
    key = key.lstrip("+-").replace("-", "_").lower()
    name = key.rpartition(".")[2]
    meant = (
        [ours for ours, theirs in PEER_NAMES.items() if name in theirs.split() and ours in known]
        or [ours for ours in known if name == ours.rpartition(".")[2]]
        or difflib.get_close_matches(key, known, n=1, cutoff=0.75)
    )
    return f" Did you mean {' or '.join(meant)}?" if meant else ""
