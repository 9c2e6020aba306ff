"""The type, range and description of every setting. The values and their origins are in `conf/`.

The string under a field is its description in `--help`. A default here is not a recipe's: it is
what a stored file that lacks the key means.
"""

# The descriptions give the papers' Greek letters, which ruff takes for look-alikes of Latin ones.
# ruff: noqa: RUF001

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dqn.config.validation import (
    ONE_OR_MORE,
    Auto,
    Count,
    Decay,
    Number,
    Positive,
    PositiveCount,
    Probability,
    Settings,
    SmallCount,
    UserPath,
    dotted,
    matching,
)
from dqn.errors import UserError

Percentage = Annotated[str, matching(r"\d+(\.\d+)?%", "a share of `steps`, such as 10%")]
DeviceName = Annotated[str, matching(r"auto|cpu|mps|cuda(:\d+)?", "auto, cpu, cuda, cuda:N or mps")]
LearnerName = Literal["auto", "torch", "compiled", "triton"]
# Rows and columns; one number stands for both.
Pair = Annotated[
    tuple[SmallCount, SmallCount],
    BeforeValidator(lambda value: (value, value) if isinstance(value, int | float) else value),
]
_OR_OFF = BeforeValidator(lambda value: "none" if value is None or value is False else value)
# The settings that may be given as a percentage. A run stores the resulting number of steps.
SHARES_OF_STEPS = (
    "exploration.decay_steps",
    "exploration.stop_steps",
    "replay.beta_steps",
    "optimizer.decay_steps",
)
TARGET = "_target_"
OBJECT = "_object_"  # in its place, for a callback that was made in Python and passed in
VARIANT_KEYS = ("mode", "difficulty", "full_action_space")
# The settings that bear on a result and that the first release lacked, with what it did instead.
LATER_DEFAULTS: dict[str, Any] = {
    "network.output_bias": True,
    "agent.munchausen_online": False,
    "exploration.random_warmup": False,
    "preprocess.source": "screen",
    "env.mode": None,
    "env.difficulty": None,
    "env.full_action_space": False,
    "network.shared_hidden": False,
    "network.custom_part": "whole",
    "agent.target_tau": None,
    "optimizer.weight_decay": 0.01,
    "optimizer.final_lr": None,
    "optimizer.decay_steps": "100%",
    "callbacks": {},
    "agent.rollout_steps": None,
    "agent.epochs": 2,
    "agent.q_lambda": 0.0,
    "optimizer.custom": None,
    "env.wrappers": [],
    "offline.source": None,
}


def _named_or_none(node: dict[str, Any] | None) -> dict[str, Any] | None:
    if node and isinstance(node.get(TARGET), str):
        return node
    if node and node != {TARGET: None}:
        raise ValueError(f"Input should name its code with {TARGET}=module.Name")
    return None


# Code of the user's own, with its keyword arguments.
Custom = Annotated[dict[str, Any] | None, AfterValidator(_named_or_none)]


def _each_named(nodes: tuple[dict[str, Any], ...]) -> tuple[dict[str, Any], ...]:
    if not all(isinstance(node.get(TARGET), str) for node in nodes):
        raise ValueError(f"Input should be a list such as [{{{TARGET}:module.Name,key:value}}]")
    return nodes


def _named_only(nodes: dict[str, Any]) -> dict[str, Any]:
    """Without the callbacks that are switched off."""
    nodes = {
        name: node if isinstance(node, dict) else {"": node} for name, node in nodes.items() if node
    }
    named = {name: node for name, node in nodes.items() if node.get(TARGET, "") is not None}
    for name, node in named.items():
        if not name.isidentifier() or not isinstance(node.get(TARGET, node.get(OBJECT)), str):
            raise UserError(f"callbacks.{name}: write it as +callbacks.NAME.{TARGET}=module.Class")
    return named


@dataclass(frozen=True)
class PreprocessConfig(Settings):
    name: str
    """The name of the preset. Choose one with preprocess=NAME."""
    noop_min: Literal[0, 1]
    """0 starts an episode with 0 to env.noop_max - 1 no-op frames, and 1 with 1 to env.noop_max."""
    fire: Annotated[Literal["none", "once", "each_life", "if_present"], _OR_OFF]
    """Pressing FIRE for the agent: none; once, for a frame after the no-ops; each_life, actions 1
    and 2 after a reset or a lost life; if_present, the same in games that have FIRE."""
    frame_skip: SmallCount | tuple[SmallCount, SmallCount]
    """Frames in a step (action repeat), or [low,high] to draw from, both included."""
    skip_action: Literal["repeat", "noop"]
    """What fills the skipped frames: repeat or noop."""
    pool: Literal["max", "last"]
    """max of the last two frames, against flicker; or just the last."""
    subtract_background: bool
    """Take the absolute difference from the episode's first screen."""
    color: Literal["ale", "opencv", "pillow", "luma", "mean", "rgb"]
    """Grey by ale, opencv, pillow, luma or mean; or rgb."""
    resize: Annotated[Literal["opencv", "pillow", "torch", "stride", "none"], _OR_OFF]
    """opencv (area averaging), pillow or torch (bilinear), stride (subsampling) or none."""
    size: Pair
    """[height,width] in pixels, or one number for both. Giving it picks a resize that uses it."""
    stride: Pair
    """[rows,columns], or one number for both. Giving it picks resize=stride."""
    dtype: Literal["uint8", "float32"]
    """uint8, or float32 in [0, 1]. The replay buffer and the network take screens as bytes either
    way."""
    stack: SmallCount
    """Frames in an observation (frame stack), oldest first."""
    padding: Literal["zero", "repeat"]
    """What fills the stack before an episode's first frame: zero, or repeat."""
    flatten: bool
    """Make the observation one vector, for a dense layer in place of the convolutions."""
    clip_reward: Annotated[Literal["none", "sum", "frame"], _OR_OFF]
    """Reward clipping to [-1, 1]: none, the sum of a step, or each frame. Scores are never
    clipped."""
    info_frames: Annotated[Literal["none", "raw", "all"], _OR_OFF]
    """What the environment's info holds: none; raw, the last screen; or all the frames of a
    step."""
    lost_life: Literal["continue", "restart"] = "continue"
    """continue; or restart: a no-op step and a new stack, which in training also ends the
    return."""
    resize_first: bool = False
    """Resize before turning grey."""
    source: Literal["screen", "ram", "grid"] = "screen"
    """What is observed: the screen, the console's ram, or a small grid such as MinAtar's."""

    def __post_init__(self) -> None:
        low, high = self.skip_range
        if low > high:
            raise UserError(
                f"preprocess.frame_skip=[{low},{high}]: the lower end comes first, [{high},{low}]."
            )

    @property
    def skip_range(self) -> tuple[int, int]:
        """The fewest and the most frames in a step."""
        skip = self.frame_skip
        return (skip, skip) if isinstance(skip, int) else skip


@dataclass(frozen=True)
class GameRules(Settings):
    """How an episode starts, responds to actions and is truncated."""

    sticky: Probability
    """Sticky actions: the probability, per frame, that the previous action is repeated."""
    noop_max: Annotated[Count, Field(le=10_000)]
    """No-op starts: the bound on their length in frames (see preprocess.noop_min). 0 means none."""
    max_episode_frames: PositiveCount
    """The time limit. An episode is truncated at the first step at or past it, no-ops not counted.
    Outside Atari it counts steps."""
    mode: Count | None = field(default=None, kw_only=True)
    """ALE's game mode. null is the game's usual one."""
    difficulty: Count | None = field(default=None, kw_only=True)
    """ALE's difficulty. null is the game's usual one."""
    full_action_space: bool = field(default=False, kw_only=True)
    """All 18 actions, in place of the game's minimal set."""
    wrappers: Annotated[tuple[dict[str, Any], ...], AfterValidator(_each_named)] = field(
        default=(), kw_only=True
    )
    """Gymnasium wrappers of your own, as [{_target_:module.Name,key:value}]. They go around the
    preprocessed frames, before those are stacked."""

    @property
    def variant(self) -> dict[str, int]:
        """The mode, difficulty and action set, where they are not the game's usual."""
        values = {key: getattr(self, key) for key in VARIANT_KEYS}
        return {key: each for key, each in values.items() if each is not None and each is not False}


@dataclass(frozen=True)
class GameSetup(Settings):
    """All that it takes to make an environment."""

    game: str  # a ROM id, or a Gymnasium id
    preprocess: PreprocessConfig
    env: GameRules


@dataclass(frozen=True)
class EnvConfig(GameRules):
    num_envs: SmallCount | Auto
    """Environments stepped together. auto is 16 on a CPU; on a GPU, four per core, from 32 to
    128."""
    workers: Annotated[Count, Field(le=1024)] | Auto
    """Processes that step the environments, where ale-py's C++ threads cannot run the preset. auto
    is one per core if that is faster, or else 0."""
    terminal_on_life_loss: bool
    """A lost life ends the return. The episode, its score and the frame stack continue."""


@dataclass(frozen=True)
class NetworkConfig(Settings):
    channels: tuple[PositiveCount, PositiveCount, PositiveCount]
    """Filters of the three convolutions, or of impala's three stages. A shorter trunk takes the
    first ones."""
    hidden_units: PositiveCount
    """The width of the hidden layer."""
    padding: Literal["valid", "same"]
    """Of the convolutions: valid (none), or same, as in TensorFlow."""
    init: Literal["fan_in", "xavier", "he", "he_lecun"]
    """Initial weights. fan_in: uniform in ±1/√fan-in, biases too. xavier: Glorot uniform. he:
    normal with variance 2/fan-in. he_lecun: the same, but 1/fan-in in the output layer. The last
    three have zero biases."""
    standardize_pixels: bool
    """Subtract the median frame and scale to a root mean square of 0.3, instead of dividing by
    255."""
    dueling: bool
    """Dueling head: value and advantage streams, each with a hidden layer."""
    trunk: Literal["nature", "mnih2013", "data_efficient", "impala", "grid"] = "nature"
    """The encoder: nature; mnih2013, its first two convolutions; data_efficient, two 5x5 of stride
    5; impala, residual; or grid, which preprocess=grid sets."""
    spectral_norm: bool = False
    """Spectral normalization in impala's residual blocks."""
    layer_norm: bool = False
    """LayerNorm after each hidden layer, and each convolution outside a residual block."""
    noisy: bool = False
    """Noisy networks: learned noise in the head's layers. It is off in evaluation."""
    noise_scale: Positive = 0.1
    """σ₀ (sigma): the noise starts at this over √fan-in."""
    head: Literal["scalar", "c51", "qrdqn", "iqn"] = "scalar"
    """scalar Q-values, or a distribution of returns: c51, qrdqn or iqn."""
    atoms: Annotated[SmallCount, Field(ge=2)] = 51
    """The number of c51's evenly spaced returns."""
    value_range: tuple[Number, Number] = (-10.0, 10.0)
    """The lowest and highest of c51's returns (V_min and V_max), after reward clipping."""
    quantiles: Annotated[SmallCount, Field(ge=2)] = 201
    """The number of qrdqn's quantiles."""
    iqn_samples: Annotated[SmallCount, Field(le=1024)] = 64
    """Quantile fractions τ that iqn draws in each pass."""
    iqn_cosines: SmallCount = 64
    """Cosines in iqn's embedding of a quantile fraction."""
    custom: Custom = None
    """module.Name of a network of your own. Add its arguments as +network.custom.KEY=VALUE."""
    output_bias: bool = True
    """false keeps the output layers' biases at zero."""
    shared_hidden: bool = False
    """A dueling head's two streams share one hidden layer."""
    custom_part: Literal["whole", "trunk"] = "whole"
    """What network.custom replaces: the whole network, or the trunk under the built-in head."""

    @property
    def is_wholly_custom(self) -> bool:
        return self.custom is not None and self.custom_part == "whole"

    def __post_init__(self) -> None:
        low, high = self.value_range
        if low >= high:
            raise UserError(f"network.value_range=[{low:g},{high:g}]: the lower end comes first.")


@dataclass(frozen=True)
class AgentConfig(Settings):
    discount: Probability
    """The discount factor γ (gamma), per step."""
    n_step: SmallCount
    """n-step returns: rewards summed before bootstrapping; fewer at the end of an episode."""
    double: bool
    """Double DQN: the online network chooses the next action, and the target network values it."""
    loss: Literal["huber", "mse", "half_mse"]
    """Of a scalar head: huber, the Nature paper's clipped TD error; mse; or half_mse, which is half
    of that. All are means over the batch."""
    batch_size: PositiveCount
    """Transitions in an update (minibatch size)."""
    update_every_steps: Annotated[
        PositiveCount | Annotated[Positive, Field(ge=1 / 1024)], Field(union_mode="left_to_right")
    ]
    """Steps per update (update period), at any env.num_envs. 0.5 is two updates a step, and
    1,024 a step is the most."""
    target_sync_every_steps: PositiveCount
    """Steps between copies to the target network (target update period)."""
    munchausen: bool = False
    """Munchausen DQN: add the action's scaled log-policy to the return, and bootstrap from a soft
    value."""
    munchausen_temperature: Positive = 0.03
    """τ (tau), the temperature of its softmax policy π."""
    munchausen_scale: Probability = 0.9
    """α (alpha), the weight of its log-policy term."""
    munchausen_floor: Annotated[Number, Field(le=0)] = -1.0
    """The lower bound on τ log π in that term."""
    munchausen_online: bool = False
    """Take that term from the online network, not from the target network."""
    custom_loss: Custom = None
    """module.name of a loss of your own. Add its arguments as +agent.custom_loss.KEY=VALUE."""
    target_tau: Annotated[Positive, Field(le=1)] | None = None
    """Polyak averaging (soft updates) in place of copies: the share τ that the target network moves
    after each update."""
    rollout_steps: SmallCount | None = None
    """Learn from rollouts of this many steps in each environment, as PQN does, with no replay
    buffer and no target network. null learns from replay."""
    epochs: Annotated[SmallCount, Field(le=1024)] = 2
    """Passes over each rollout, each in shuffled minibatches of batch_size."""
    q_lambda: Probability = 0.0
    """λ (lambda) of the Q(λ) returns over a rollout. 0 gives one-step targets."""

    @property
    def has_target(self) -> bool:
        return self.rollout_steps is None

    @property
    def updates_one_at_a_time(self) -> bool:
        """A vector step's updates usually share a pass of the target, but these would be stale."""
        return self.target_tau is not None or self.update_every_steps < 1 or not self.has_target


@dataclass(frozen=True)
class OptimizerConfig(Settings):
    name: Literal["rmsprop", "adam", "adamw", "radam"]
    """rmsprop (centred), adam, adamw or radam. A switch to or from rmsprop also brings that
    optimizer's usual eps and decays, unless you give them."""
    lr: Positive
    """The learning rate."""
    eps: Positive
    """ε in the denominator of the step. rmsprop has it inside the root."""
    gradient_decay: Decay
    """β₁ (beta1): the decay, per update, of the gradient's running mean."""
    square_decay: Decay
    """β₂ (beta2): the same for the squared gradient. rmsprop needs the two to be equal."""
    max_gradient_norm: Positive | None = None
    """Gradient clipping: the largest norm of all gradients together. null clips nothing."""
    weight_decay: Annotated[Number, Field(ge=0)] = 0.01
    """For adamw: an update multiplies every weight and bias by 1 - lr * this."""
    final_lr: Annotated[Number, Field(ge=0)] | None = None
    """The learning rate moves linearly to this. null keeps it constant."""
    decay_steps: Count | Percentage = "100%"
    """How long that takes: steps, or a share of `steps` such as 50%."""
    custom: Custom = None
    """module.Name of any torch.optim optimizer, or of your own, in place of `name`. It gets lr, and
    any arguments that you add as +optimizer.custom.KEY=VALUE."""


@dataclass(frozen=True)
class ExplorationConfig(Settings):
    initial_epsilon: Probability
    """ε (epsilon), the probability of a random action, at the start of the schedule."""
    final_epsilon: Probability
    """ε at the end of the schedule."""
    decay_steps: Count | Percentage
    """The length of the schedule: steps, or a share of `steps` such as 10%."""
    decay_after_warmup: bool
    """The schedule starts after the warm-up, not at step 0."""
    schedule: Literal["linear", "exponential"] = "linear"
    """linear; or exponential, with decay_steps as its time constant."""
    stop_steps: Count | Percentage | None = None
    """ε is 0 from this step, or this share of `steps`. null means never."""
    random_warmup: bool = False
    """Act at random during the warm-up, whatever ε is."""


@dataclass(frozen=True)
class ReplayConfig(Settings):
    capacity: PositiveCount
    """Transitions that the replay buffer keeps (buffer size), and never more than `steps`."""
    warmup_steps: Count
    """The warm-up: steps before learning starts."""
    prioritized: bool = False
    """Prioritized experience replay, proportional variant."""
    alpha: Probability = 0.6
    """α, the exponent of the priorities."""
    initial_beta: Probability = 0.4
    """β, the exponent of the importance weights, at the start."""
    final_beta: Probability = 1.0
    """β at the end."""
    beta_steps: Count | Percentage = "100%"
    """How long β takes to get there: steps, or a share of `steps`."""
    on_host: bool = False
    """Keep the replay buffer in host memory, for a GPU that a large network needs all of."""


@dataclass(frozen=True)
class OfflineConfig(Settings):
    source: UserPath | None = None
    """A run whose saved replay buffer is all that this run learns from. Steps are then only
    counted, and none is taken but in evaluation."""


@dataclass(frozen=True)
class EvalConfig(Settings):
    every_steps: PositiveCount
    """Steps between evaluations. There is also one at the end."""
    episodes: Count
    """Episodes in each. 0 turns evaluation off."""
    epsilon: Probability
    """ε, the probability of a random action."""
    max_episode_frames: PositiveCount
    """The time limit, unless env.max_episode_frames is lower."""


@dataclass(frozen=True)
class CheckpointConfig(Settings):
    every_seconds: Positive
    """Seconds between saves of the training state and last.safetensors. They are also saved at each
    evaluation, at the end and on a signal."""
    keep_every_steps: Count = 0
    """Steps between numbered snapshots of the policy. 0 keeps none."""


@dataclass(frozen=True)
class LogConfig(Settings):
    every_steps: PositiveCount
    """Steps between writes of TensorBoard's averages and summary.json."""
    clip_seconds: Annotated[Count, Field(le=300)] = 0
    """Seconds of play that each evaluation logs to TensorBoard."""


@dataclass(frozen=True)
class TrainConfig(Settings):
    game: str
    """An Atari game, as Pong, pong or ALE/Pong-v5; or any Gymnasium id with discrete actions."""
    recipe: str
    """A named set of values for `steps` and the algorithm's settings."""
    seed: Count
    """Seeds the weights, the environments, exploration and sampling."""
    steps: PositiveCount
    """The length of training (total timesteps), summed over environments."""
    device: DeviceName
    """cpu, cuda, cuda:N or mps. auto takes CUDA, or else the CPU."""
    precision: Literal["auto", "fastest", "float32", "bfloat16"]
    """float32, or mixed precision in bfloat16. auto is bfloat16 on a CUDA GPU that has it, and
    otherwise float32. fastest also takes it on a CPU that has it."""
    threads: Annotated[SmallCount, Field(le=256)] | Auto
    """The learner's threads on the CPU. auto is torch's own choice, within the container's cores
    and at most 8."""
    run_dir: UserPath
    """A new or empty folder, or a run to resume. auto is runs/GAME-RECIPE-seedN, plus each override
    that bears on the result."""
    init_from: UserPath | None
    """A policy file or a run, whose weights a new run starts from."""
    preprocess: PreprocessConfig
    """From screens to observations."""
    env: EnvConfig
    """The environments."""
    network: NetworkConfig
    """The Q-network."""
    agent: AgentConfig
    """Targets, the loss and updates."""
    optimizer: OptimizerConfig
    """The gradient step."""
    exploration: ExplorationConfig
    """The ε-greedy schedule."""
    replay: ReplayConfig
    """The replay buffer."""
    eval: EvalConfig
    """Evaluation during training."""
    checkpoint: CheckpointConfig
    """Saving."""
    log: LogConfig
    """Logging."""
    learner: LearnerName = "torch"
    """torch, or faster kernels: compiled for a CPU, triton for a CUDA GPU. auto takes those
    wherever they apply."""
    callbacks: Annotated[dict[str, Any], AfterValidator(_named_only)] = field(default_factory=dict)
    """Code of your own, called during training. Add one with
    +callbacks.NAME._target_=module.Class."""
    offline: OfflineConfig = OfflineConfig()
    """Training from stored transitions."""

    @property
    def setup(self) -> GameSetup:
        return GameSetup(self.game, self.preprocess, self.env)

    @property
    def eval_time_limit_frames(self) -> int:
        return min(self.eval.max_episode_frames, self.env.max_episode_frames)

    def __post_init__(self) -> None:
        if self.agent.has_target and self.replay.warmup_steps > self.replay.capacity:
            raise UserError(
                f"replay.warmup_steps={self.replay.warmup_steps} is more than "
                f"replay.capacity={self.replay.capacity} can hold. "
                "Lower the first or raise the second."
            )
        optimizer = self.optimizer
        if (
            optimizer.name == "adamw"
            and optimizer.weight_decay * max(optimizer.lr, optimizer.final_lr or 0) >= 1
        ):
            raise UserError(
                f"optimizer.weight_decay={optimizer.weight_decay} times "
                f"optimizer.lr={optimizer.lr} would erase the weights. Lower one of them."
            )


def shares_in_steps(config: TrainConfig) -> dict[str, int]:
    """Each setting that is given as a percentage, as that share of `steps`."""
    values = dotted(config)
    shares = {key: values[key] for key in SHARES_OF_STEPS if isinstance(values[key], str)}
    return {key: round(config.steps * float(share[:-1]) / 100) for key, share in shares.items()}


@dataclass(frozen=True)
class EvaluateEnvConfig(Settings):
    num_envs: SmallCount | Auto
    """Environments stepped together. auto goes by the cores. The scores do not depend on it."""
    sticky: Probability | None
    """Sticky actions: the probability, per frame, that the previous action is repeated."""
    noop_max: Count | None
    """No-op starts: the bound on their length in frames. 0 means none."""
    max_episode_frames: PositiveCount | None
    """The time limit, at which an episode is truncated."""


@dataclass(frozen=True)
class EvaluateConfig(Settings):
    checkpoint: UserPath
    """A policy file, a run, a folder of either, or pretrained/pong."""
    which: Literal["best", "last", "snapshots"]
    """Of each run's policies: the best (or the last, if it has no best), the last, or all its
    snapshots."""
    game: Annotated[list[str], ONE_OR_MORE]
    """Allows the import of a module:Name-v0 environment that a policy names. It may be a list,
    [a,b]."""
    network: Annotated[list[str], ONE_OR_MORE]
    """Allows the import of a module.Name network that a policy names. It may be a list."""
    episodes: PositiveCount
    """Episodes to score for each policy."""
    seed: Count
    """On the same hardware and versions, episode k depends only on this and k."""
    device: DeviceName
    """cpu, cuda, cuda:N or mps. auto takes CUDA, or else the CPU."""
    learner: Literal["auto", "torch", "compiled"]
    """What computes the Q-values: torch, or compiled kernels for a CPU. auto takes those wherever
    they apply."""
    out: UserPath | None
    """A JSON file for the scores."""
    video: UserPath | None
    """An .mp4 or .gif file for the first episode."""
    show_agent: bool
    """Show the agent's observation and Q-values beside the screen."""
    protocol: str
    """A named set of values for epsilon and env. stored is that of the run's own evaluations."""
    human: Literal["atari57", "nature"]
    """The table of human and random scores to normalise by: atari57 or nature."""
    epsilon: Probability | None
    """ε, the probability of a random action. null takes it from the policy file."""
    env: EvaluateEnvConfig
    """The environments. A setting that is null is taken from the policy file."""
    wrappers: Annotated[list[str], ONE_OR_MORE] = field(default_factory=list)
    """Allows the import of the module.Name wrappers that a policy names. It may be a list."""
    window: bool = False
    """Play live in a window, at true speed."""


@dataclass(frozen=True)
class ConvertConfig(Settings):
    source: UserPath
    """A state dict, Stable-Baselines3's .zip, a policy file or a run."""
    game: str | None
    """The game that it was trained on, which other libraries' files do not record."""
    network: str | None
    """Allows the import of a module.Name network that a policy names."""
    out: UserPath
    """A .safetensors policy file, or an .onnx network."""
    preprocess: str | None = None
    """The preset that it was trained under. It is known for Stable-Baselines3's .zip and for
    CleanRL."""
    size: Pair | None = None
    """[height,width] of its frames, or one number for both, if not the preset's."""
    color: Literal["grey", "rgb"] | None = None
    """grey or rgb, where the number of input channels allows both."""
    pixel_max: Literal[1, 255] | None = None
    """1, as is usual; or 255 for a network that took unscaled pixels."""
    part: str | None = None
    """How the names of its tensors begin, in a file of several networks."""


@dataclass(frozen=True)
class CheckConfig(Settings):
    device: DeviceName
    """The device to check: cpu, cuda, cuda:N or mps. auto takes CUDA, or else the CPU."""
    learner: LearnerName = "auto"
    """The one to check: torch, compiled or triton. auto is what a run would take."""


@dataclass(frozen=True)
class PreviewConfig(Settings):
    game: str
    """An Atari game, or a Gymnasium id whose observations are screens."""
    out: UserPath
    """A .png, .jpg, .webp or .pdf file."""
    steps: Count
    """Steps of random play before the observation that is drawn."""
    seed: Count
    """Seeds the environment and the random actions."""
    preprocess: PreprocessConfig
    """From screens to observations."""
    env: GameRules
    """The environment."""
