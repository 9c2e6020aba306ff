"""The type, range and description of every setting. The values and their origins are in `conf/`.

The string under a field is its description in `--help`. A default here does not come from a
recipe. It is the value for a stored file that lacks the key.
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

Percentage = Annotated[str, matching(r"\d+(\.\d+)?%", "a percentage of `steps`, such as 10%")]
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
OBJECT = "_object_"  # replaces TARGET for a callback that was made in Python and passed in
# The settings that name a user's own code. They take any keys under them.
OWN_CODE_KEYS = ("network.custom", "agent.custom_loss", "optimizer.custom", "callbacks")
UNDER_OWN_CODE = tuple(f"{key}." for key in OWN_CODE_KEYS)
VARIANT_KEYS = ("mode", "difficulty", "full_action_space")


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
    """With 0, an episode starts with 0 to env.noop_max - 1 no-op frames. With 1, it starts with 1
    to env.noop_max."""
    fire: Annotated[Literal["none", "once", "each_life", "if_present"], _OR_OFF]
    """When FIRE is pressed for the agent. With `none` it never is, and with `once` it is pressed
    after the no-ops. With `each_life`, actions 1 (usually FIRE) and 2 are taken as each life
    starts. `if_present` is like `each_life`, but only in games that have FIRE."""
    frame_skip: SmallCount | tuple[SmallCount, SmallCount]
    """The frames in a step (action repeat), or a range [low,high] to draw the number from."""
    skip_action: Literal["repeat", "noop"]
    """The action in the skipped frames: repeat the agent's, or noop."""
    pool: Literal["max", "last"]
    """max takes the maximum of the last two frames, to remove flicker. last takes the last
    frame."""
    subtract_background: bool
    """Take the absolute difference from the episode's first screen."""
    color: Literal["ale", "opencv", "pillow", "luma", "mean", "rgb"]
    """How frames are turned grey: ale, opencv, pillow, luma or mean. rgb keeps the colours."""
    resize: Annotated[Literal["opencv", "pillow", "torch", "stride", "none"], _OR_OFF]
    """How frames are resized: opencv (area averaging), pillow or torch (bilinear), stride
    (subsampling) or none."""
    size: Pair
    """[height,width] in pixels, or one number for both. Giving it switches resizing on."""
    stride: Pair
    """[rows,columns] for subsampling, or one number for both. Giving it sets resize=stride."""
    dtype: Literal["uint8", "float32"]
    """uint8, or float32 in [0, 1]. Training stores screens as bytes in both cases."""
    stack: SmallCount
    """Frames in an observation (frame stack), oldest first."""
    padding: Literal["zero", "repeat"]
    """What fills the stack before an episode's first frame: zero, or a repeat of that frame."""
    flatten: bool
    """Make the observation one vector, so that a dense layer replaces the convolutions."""
    clip_reward: Annotated[Literal["none", "sum", "frame"], _OR_OFF]
    """Which rewards are clipped to [-1, 1]: none, the sum over a step, or that of each frame.
    Reported scores are never clipped."""
    info_frames: Annotated[Literal["none", "raw", "all"], _OR_OFF]
    """The screens in the environment's info: none, raw (the last one), or all of the step's."""
    lost_life: Literal["continue", "restart"] = "continue"
    """After a lost life, continue just plays on. restart takes a no-op step and starts a new frame
    stack, and in training it also ends the return."""
    resize_first: bool = False
    """Resize the frame before turning it grey, not after."""
    source: Literal["screen", "ram", "grid"] = "screen"
    """What is observed: the screen, the console's ram, or a small grid such as MinAtar's."""

    def __post_init__(self) -> None:
        low, high = self.skip_range
        if low > high:
            raise UserError(f"preprocess.frame_skip=[{low},{high}]: write it as [{high},{low}].")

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
    """No-op starts: the most no-op frames (see preprocess.noop_min). 0 turns them off."""
    max_episode_frames: PositiveCount
    """The time limit. An episode is truncated at the first step that reaches it. The no-ops at the
    start do not count. Outside Atari, the limit is in steps."""
    mode: Count | None = field(default=None, kw_only=True)
    """ALE's game mode. null is the game's usual one."""
    difficulty: Count | None = field(default=None, kw_only=True)
    """ALE's difficulty. null is the game's usual one."""
    full_action_space: bool = field(default=False, kw_only=True)
    """Use all 18 actions, instead of the game's minimal set."""
    wrappers: Annotated[tuple[dict[str, Any], ...], AfterValidator(_each_named)] = field(
        default=(), kw_only=True
    )
    """Gymnasium wrappers of your own, as [{_target_:module.Name,key:value}]. They are applied after
    preprocessing and before frame stacking."""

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
    """Parallel environments. auto is 16 on a CPU. On a GPU it is four per core, from 32 to 128."""
    workers: Annotated[Count, Field(le=1024)] | Auto
    """Processes that step the environments when ale-py's C++ threads cannot run the preset. auto
    uses one per core if that is faster, and otherwise none."""
    terminal_on_life_loss: bool
    """Treat a lost life as terminal in the targets. The episode and its score continue."""


@dataclass(frozen=True)
class NetworkConfig(Settings):
    channels: tuple[PositiveCount, PositiveCount, PositiveCount]
    """The filters of the three convolutions, or of impala's three stages. A trunk with fewer layers
    uses the first numbers."""
    hidden_units: PositiveCount
    """The width of the hidden layer."""
    padding: Literal["valid", "same"]
    """The padding of the convolutions: valid (none), or same, as in TensorFlow."""
    init: Literal["fan_in", "xavier", "he", "he_lecun"]
    """The initialization. fan_in draws weights and biases uniformly from ±1/√fan-in. The others
    have zero biases: xavier is Glorot uniform, he is normal with variance 2/fan-in, and he_lecun is
    like he but has variance 1/fan-in in the output layer."""
    standardize_pixels: bool
    """Instead of dividing by 255, subtract the median frame and scale to an RMS of 0.3."""
    dueling: bool
    """Dueling head: value and advantage streams, each with a hidden layer."""
    trunk: Literal["nature", "mnih2013", "data_efficient", "impala", "grid"] = "nature"
    """The encoder. nature has three convolutions, and mnih2013 the first two of them.
    data_efficient has two 5x5 convolutions of stride 5, and impala is residual. grid is for
    preprocess=grid."""
    spectral_norm: bool = False
    """Spectral normalization in impala's residual blocks."""
    layer_norm: bool = False
    """Add LayerNorm after each hidden layer, and after each convolution outside a residual
    block."""
    noisy: bool = False
    """Noisy networks: learned noise in the head's layers. It is off in evaluation."""
    noise_scale: Positive = 0.1
    """σ₀ (sigma). The noise starts with a standard deviation of σ₀/√fan-in."""
    head: Literal["scalar", "c51", "qrdqn", "iqn"] = "scalar"
    """The output: scalar Q-values, or a distribution of returns with c51, qrdqn or iqn."""
    atoms: Annotated[SmallCount, Field(ge=2)] = 51
    """The number of c51's evenly spaced returns."""
    value_range: tuple[Number, Number] = (-10.0, 10.0)
    """The lowest and highest of c51's returns (V_min and V_max), after reward clipping."""
    quantiles: Annotated[SmallCount, Field(ge=2)] = 201
    """The number of qrdqn's quantiles."""
    iqn_samples: Annotated[SmallCount, Field(le=1024)] = 64
    """The number of quantile fractions τ that iqn draws in each pass."""
    iqn_cosines: SmallCount = 64
    """The number of cosines in iqn's embedding of a quantile fraction."""
    custom: Custom = None
    """module.Name of a network of your own. Add its arguments as +network.custom.KEY=VALUE."""
    output_bias: bool = True
    """Learn the biases of the output layers. With false, they stay at zero."""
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
    """The number of rewards that are summed before bootstrapping (n-step returns)."""
    double: bool
    """Double DQN: the online network chooses the next action, and the target network values it."""
    loss: Literal["huber", "mse", "half_mse"]
    """The loss of a scalar head, averaged over the batch: huber (the Nature paper's clipped TD
    error), mse, or half_mse, which is half of mse."""
    batch_size: PositiveCount
    """Transitions in an update (minibatch size)."""
    update_every_steps: Annotated[
        PositiveCount | Annotated[Positive, Field(ge=1 / 1024)], Field(union_mode="left_to_right")
    ]
    """Steps per update (update period), whatever env.num_envs is. 0.5 makes two updates per
    step."""
    target_sync_every_steps: PositiveCount
    """Steps between copies to the target network (target update period)."""
    munchausen: bool = False
    """Munchausen DQN: add the action's scaled log-policy to the reward, and use a soft target."""
    munchausen_temperature: Positive = 0.03
    """τ (tau), the temperature of Munchausen DQN's softmax policy π."""
    munchausen_scale: Probability = 0.9
    """α (alpha), the weight of the log-policy term."""
    munchausen_floor: Annotated[Number, Field(le=0)] = -1.0
    """The lower bound on τ log π in the log-policy term."""
    munchausen_online: bool = False
    """Compute the log-policy term with the online network, not with the target network."""
    custom_loss: Custom = None
    """module.name of a loss of your own. Add its arguments as +agent.custom_loss.KEY=VALUE."""
    target_tau: Annotated[Positive, Field(le=1)] | None = None
    """τ for Polyak averaging (soft updates). After each update, the target network moves this
    fraction of the way to the online network. null makes periodic copies instead."""
    rollout_steps: SmallCount | None = None
    """Learn from rollouts of this many steps in each environment, as PQN does, with no replay
    buffer and no target network. null learns from replay."""
    epochs: Annotated[SmallCount, Field(le=1024)] = 2
    """The number of passes over each rollout, in shuffled minibatches of agent.batch_size."""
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
    """rmsprop (centred), adam, adamw or radam. If you switch to or from rmsprop, eps and the two
    decays take the new optimizer's usual values, unless you give them."""
    lr: Positive
    """The learning rate."""
    eps: Positive
    """ε in the denominator of the step. In rmsprop, it is inside the square root."""
    gradient_decay: Decay
    """β₁ (beta1): the decay, per update, of the gradient's running mean."""
    square_decay: Decay
    """β₂ (beta2): the decay of the squared gradient's running mean. For rmsprop it must equal
    β₁."""
    max_gradient_norm: Positive | None = None
    """Gradient clipping: the largest norm of all gradients together. null turns clipping off."""
    weight_decay: Annotated[Number, Field(ge=0)] = 0.01
    """The weight decay of adamw. It applies to the biases too."""
    final_lr: Annotated[Number, Field(ge=0)] | None = None
    """The learning rate changes linearly to this value. null keeps it constant."""
    decay_steps: Count | Percentage = "100%"
    """How long the learning rate takes to reach final_lr, in steps or as a percentage of
    `steps`."""
    custom: Custom = None
    """module.Name of an optimizer from torch.optim, or of your own, to use instead of `name`. It is
    given lr, and any arguments that you add as +optimizer.custom.KEY=VALUE."""


@dataclass(frozen=True)
class ExplorationConfig(Settings):
    initial_epsilon: Probability
    """ε (epsilon), the probability of a random action, at the start of the schedule."""
    final_epsilon: Probability
    """ε at the end of the schedule."""
    decay_steps: Count | Percentage
    """The length of the schedule, in steps or as a percentage of `steps` such as 10%."""
    decay_after_warmup: bool
    """The schedule starts after the warm-up, not at step 0."""
    schedule: Literal["linear", "exponential"] = "linear"
    """The shape of the decay: linear, or exponential with decay_steps as its time constant."""
    stop_steps: Count | Percentage | None = None
    """The step, or the percentage of `steps`, from which ε is 0. null means never."""
    random_warmup: bool = False
    """Act at random during the warm-up, whatever ε is."""


@dataclass(frozen=True)
class ReplayConfig(Settings):
    capacity: PositiveCount
    """The number of transitions that the replay buffer keeps (buffer size)."""
    warmup_steps: Count
    """The number of steps before learning starts (the warm-up)."""
    prioritized: bool = False
    """Prioritized experience replay, proportional variant."""
    alpha: Probability = 0.6
    """α, the exponent of the priorities."""
    initial_beta: Probability = 0.4
    """β, the exponent of the importance weights, at the start."""
    final_beta: Probability = 1.0
    """β at the end of its schedule."""
    beta_steps: Count | Percentage = "100%"
    """How long β takes to reach final_beta, in steps or as a percentage of `steps`."""
    on_host: bool = False
    """Keep the replay buffer in host memory, which leaves all of the GPU's memory to the
    network."""


@dataclass(frozen=True)
class OfflineConfig(Settings):
    source: UserPath | None = None
    """A run whose saved replay buffer is the only training data. The agent then plays only in
    evaluations, and `steps` just sets the number of updates."""


@dataclass(frozen=True)
class EvalConfig(Settings):
    every_steps: PositiveCount
    """Steps between evaluations. There is also one at the end."""
    episodes: Count
    """The number of episodes in each evaluation. 0 turns evaluation off."""
    epsilon: Probability
    """ε, the probability of a random action."""
    max_episode_frames: PositiveCount
    """The time limit, unless env.max_episode_frames is lower."""


@dataclass(frozen=True)
class CheckpointConfig(Settings):
    every_seconds: Positive
    """Seconds between saves. A run is also saved at each evaluation, at the end and on a signal."""
    keep_every_steps: Count = 0
    """Steps between numbered snapshots of the policy. 0 keeps none."""


@dataclass(frozen=True)
class LogConfig(Settings):
    every_steps: PositiveCount
    """Steps between writes of TensorBoard's averages and summary.json."""
    clip_seconds: Annotated[Count, Field(le=300)] = 0
    """Seconds of video that each evaluation logs to TensorBoard."""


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
    """cpu, cuda, cuda:N or mps. auto uses CUDA if there is a GPU, and otherwise the CPU."""
    precision: Literal["auto", "fastest", "float32", "bfloat16"]
    """float32, or bfloat16 for mixed precision. auto uses bfloat16 only on a CUDA GPU that supports
    it. fastest also uses it on a CPU that supports it."""
    threads: Annotated[SmallCount, Field(le=256)] | Auto
    """The learner's CPU threads. auto is torch's choice, limited to the usable cores and to 8."""
    run_dir: UserPath
    """A new or empty folder, or a run to resume. auto is runs/GAME-RECIPE-seedN, followed by each
    override that affects the result."""
    init_from: UserPath | None
    """A policy file or a run, whose weights a new run starts from."""
    preprocess: PreprocessConfig
    """How screens become observations."""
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
    """When the run is saved."""
    log: LogConfig
    """What is logged, and how often."""
    learner: LearnerName = "torch"
    """What computes the updates: plain torch, the compiled kernels for a CPU, or the triton kernels
    for a CUDA GPU. auto uses the kernels wherever they support the other settings."""
    callbacks: Annotated[dict[str, Any], AfterValidator(_named_only)] = field(default_factory=dict)
    """Code of your own that runs during training. Add it as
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
    """Parallel environments. auto depends on the number of cores. The scores do not depend on
    it."""
    sticky: Probability | None
    """Sticky actions: the probability, per frame, that the previous action is repeated."""
    noop_max: Count | None
    """No-op starts: the most no-op frames. 0 turns them off."""
    max_episode_frames: PositiveCount | None
    """The time limit, at which an episode is truncated."""


@dataclass(frozen=True)
class EvaluateConfig(Settings):
    checkpoint: UserPath
    """A policy file, a run, a folder of either, pretrained/pong or pretrained/breakout."""
    which: Literal["best", "last", "snapshots"]
    """Which policy of each run to evaluate: the best, the last, or all snapshots. If a run has no
    best policy, its last is used."""
    game: Annotated[list[str], ONE_OR_MORE]
    """Allows a policy to import its module:Name-v0 environment. Give one name or a list, [a,b]."""
    network: Annotated[list[str], ONE_OR_MORE]
    """Allows a policy to import its module.Name network. Give one name or a list."""
    episodes: PositiveCount
    """Episodes to score for each policy."""
    seed: Count
    """Seeds the episodes. Episode k is the same however many episodes are played."""
    device: DeviceName
    """cpu, cuda, cuda:N or mps. auto uses CUDA if there is a GPU, and otherwise the CPU."""
    learner: Literal["auto", "torch", "compiled"]
    """What computes the Q-values: torch, or the compiled CPU kernels. auto prefers the kernels."""
    out: UserPath | None
    """A JSON file for the scores."""
    video: UserPath | None
    """An .mp4 or .gif file for the first episode."""
    show_agent: bool
    """Show the agent's observation and Q-values beside the screen."""
    protocol: str
    """A named set of values for epsilon and env. stored uses those of the run's own evaluations."""
    human: Literal["atari57", "nature"]
    """The table of human and random scores to normalise by: atari57 or nature."""
    epsilon: Probability | None
    """ε, the probability of a random action. null takes it from the policy file."""
    env: EvaluateEnvConfig
    """The environments. A setting that is null is taken from the policy file."""
    wrappers: Annotated[list[str], ONE_OR_MORE] = field(default_factory=list)
    """Allows a policy to import its module.Name wrappers. Give one name or a list."""
    window: bool = False
    """Show the game live in a window, at its real speed."""


@dataclass(frozen=True)
class ConvertConfig(Settings):
    source: UserPath
    """A state dict, Stable-Baselines3's .zip, a policy file or a run."""
    game: str | None
    """The game that the network was trained on. Other libraries' files do not record it."""
    network: str | None
    """Allows a policy to import its module.Name network."""
    out: UserPath
    """A .safetensors policy file, or an .onnx network."""
    preprocess: str | None = None
    """The preset that the network was trained with. Stable-Baselines3 and CleanRL files need
    none."""
    size: Pair | None = None
    """[height,width] of the network's frames, if they differ from the preset's."""
    color: Literal["grey", "rgb"] | None = None
    """grey or rgb. It is needed only if the number of input channels fits both."""
    pixel_max: Literal[1, 255] | None = None
    """The largest pixel value in the network's input: usually 1, or 255 for unscaled pixels."""
    part: str | None = None
    """In a file with several networks, the prefix of the tensor names of the one to convert."""


@dataclass(frozen=True)
class CheckConfig(Settings):
    device: DeviceName
    """The device to check: cpu, cuda, cuda:N or mps. auto chooses as a run would."""
    learner: LearnerName = "auto"
    """The learner to check: torch, compiled or triton. auto chooses as a run would."""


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
    """How screens become observations."""
    env: GameRules
    """The environment."""
