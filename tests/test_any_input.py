"""Every preset, option and kind of environment trains, is stored, and plays as it trained."""

from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

import dqn
from dqn.environments.factory import observation_env
from dqn.environments.spec import probe
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork
from dqn.training import build
from dqn.training.checkpoint import read_state
from tests.helpers import run_to_end, settings, train
from tests.processes import command
from tests.support.inputs import SMALL

SHORT = ("env.max_episode_frames=80", "steps=120", "env.num_envs=2", "eval.episodes=1")


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "options",
    [
        "preprocess=stochastic_skip preprocess.color=rgb preprocess.size=48 recipe=quick",
        "preprocess=opencv preprocess.size=[40,60] preprocess.fire=once preprocess.frame_skip=2",
        "preprocess=pillow preprocess.stack=1 preprocess.dtype=float32 env.workers=2",
        "preprocess=torch preprocess.fire=each_life preprocess.clip_reward=frame",
        "preprocess=background preprocess.flatten=true preprocess.info_frames=all",
        "preprocess.size=[9,7] preprocess.flatten=true preprocess.padding=repeat recipe=quick",
        "preprocess=sb3 game=Freeway recipe=dopamine",
        "preprocess=ram recipe=rainbow env.difficulty=1",
        "game=FrozenLake-v1 recipe=vector",
        "game=Blackjack-v1",
        "game=minatar/seaquest recipe=minatar",
        "game=tests.toys:MiniGrid-v0 preprocess=grid recipe=der agent.update_every_steps=4",
        "game=CartPole-v1 recipe=btr",
        "game=CartPole-v1 recipe=vector",
        "game=CartPole-v1 recipe=quick",
        *(
            f"game=tests.toys:{kind}Lanes-v0"
            for kind in ("", "Grey", "Stacked", "Float", "Board", "Byte", "Vector")
        ),
        "game=tests.toys:Lanes-v0 preprocess=torch preprocess.dtype=float32",
    ],
)
def test_it_trains_and_its_policy_file_is_enough_to_play(tmp_path, options):
    config = settings(*SMALL, *SHORT, *options.split())
    train(tmp_path, *SHORT, *options.split(), base=SMALL)
    policy = dqn.load_policy(tmp_path / "best.safetensors")
    assert policy.info.preprocess == config.preprocess
    env = policy.make_env(game=config.game)
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    assert observation.shape == policy.observation_shape
    trained = QNetwork(config.network, config.preprocess, probe(config.setup)).eval()
    weights = read_state(tmp_path)["loop"]["agent"]["online"]
    trained.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
    spaces = policy.info.spaces
    stack = spaces.as_stored(observation).reshape(1, -1, *spaces.frame_shape)
    expected = trained(torch.from_numpy(stack)).detach()
    np.testing.assert_allclose(policy.q_values(observation[None]), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "preprocess=opencv preprocess.dtype=float32",
        "preprocess=torch preprocess.color=rgb env.noop_max=0",
        "preprocess=sb3 game=Breakout env.max_episode_frames=2000",
        "preprocess=cleanrl game=Breakout env.max_episode_frames=2000",
        "game=CartPole-v1",
        "game=tests.toys:VectorLanes-v0 preprocess.padding=repeat",
    ],
)
def test_replay_holds_the_very_observations_that_make_env_gives(monkeypatch, options):
    config = settings(*SMALL, *SHORT, "env.num_envs=1", *options.split())
    monkeypatch.setattr("dqn.environments.vector.resumable.draw_seed", lambda rng: 5)
    loop, env = build.build_loop(config), observation_env(config.setup)
    observation, _ = env.reset(seed=5)
    with closing(loop.envs):
        for _ in range(50):
            stored = loop.replay.observations(loop.replay.newest()).numpy()
            expected = observation
            if config.game == "pong" and observation.dtype == np.float32:
                expected = np.rint(observation * 255).astype(np.uint8)
            np.testing.assert_array_equal(stored.reshape(expected.shape), expected, strict=True)
            loop.step()
            observation, _, over, cut, _ = env.step(
                loop.replay._actions[loop.replay.newest()].item()
            )
            if over or cut:
                observation, _ = env.reset()


@pytest.mark.slow
def test_a_users_environment_is_learned_through_the_same_loop():
    options = ("game=tests.toys:GreyLanes-v0", "preprocess.size=36", "preprocess.stack=1")
    learning = ("steps=2500", "recipe=cleanrl", "optimizer.lr=2e-3", "agent.discount=0.3")
    episodes = run_to_end(build.build_loop(settings(*SMALL, *options, *learning)))[-50:]
    assert sum(game.score for game in episodes) / sum(game.steps for game in episodes) > 2.3


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("preprocess.size=[84,20]", r"\[84, 20\].*36 pixels.*preprocess.flatten=true"),
        ("preprocess=background preprocess.stride=8", "Change preprocess.stride"),
        ("network.hidden_units=1e9", "Lower network.hidden_units"),
        ("game=Freeway preprocess.fire=once", "no FIRE"),
        ("game=MountainCarContinuous-v0", "DQN needs discrete actions"),
        ("preprocess=sb3 env.terminal_on_life_loss=false", "lost_life=restart"),
        ("game=CartPole-v1 preprocess=grid", r"cells a side, and CartPole-v1 gives \[4\]"),
        ("game=CartPole-v1 preprocess=ram", "is not an Atari game"),
        ("preprocess=grid", "is an Atari game"),
        ("env.mode=7", r"env.mode=7: Pong has \[0, 1\]"),
        ("game=MinAtar/Pong", "MinAtar has Asterix"),
        ("game=CartPole-v1 env.sticky=0.25", "env.sticky=0.25: CartPole-v1 is not an Atari game"),
        ("game=CartPole-v1 preprocess.size=64", "not screens"),
        ("game=nowhere:Maze-v0", "No module named 'nowhere'"),
        ("game=tests.toys:Lnaes-v0", "Did you mean: `Lanes`"),
        ("game=my/envs.py:Maze-v0", "import name"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "runs/run", *options.split(), base=SMALL)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_policy_file_imports_no_module_unless_it_is_named_again(tmp_path):
    game = "game=tests.toys:VectorLanes-v0"
    assert command(tmp_path, "dqn.train", *SMALL, *SHORT, game, "recipe=vector").returncode == 0
    [run] = tmp_path.glob("runs/tests.toys_vectorlanes-v0-vector-seed0-*")
    refused = command(tmp_path, "dqn.evaluate", f"checkpoint={run}")
    assert f"name it again: {game}" in refused.stderr
    assert "Mean score" in command(tmp_path, "dqn.evaluate", f"checkpoint={run}", game).stdout


def test_the_preview_applies_overrides(tmp_path):
    options = ("preprocess=pillow", "preprocess.color=rgb", "preprocess.stack=2", "steps=20")
    result = command(tmp_path, "dqn.preview", "game=Pong", "out=new/a b.png", *options)
    assert (result.returncode, result.stderr) == (0, "")
    sheet = np.array(Image.open(tmp_path / "new/a b.png"))
    assert sheet.shape[:2] == (312 + 52, 3 * 234)  # one row: the screen and two frames
    assert sheet[170, -100, :3].tolist() == [144, 72, 17]  # Pong's brown, in the newest frame
