from dataclasses import replace

import pytest

from dqn.cli.compose import compose_request, compose_settings
from dqn.config.differences import ignored_keys, overrides_of
from dqn.config.settings import TrainConfig
from dqn.config.validation import dotted, flatten, parse, to_plain
from dqn.errors import UserError
from dqn.storage.run_name import run_name
from tests.helpers import TINY, settings
from tests.support.composing import composed

# Published values: the Nature paper with its code, Dopamine's dqn.gin, CleanRL's dqn_atari.py.
PUBLISHED = {
    "steps": (50e6, 50e6, 10e6),
    "preprocess.name": ("standard",) * 3,
    "preprocess.clip_reward": ("sum",) * 3,
    "env.sticky": (0, 0.25, 0),
    "env.noop_max": (30, 0, 30),
    "env.terminal_on_life_loss": (True, False, True),
    "agent.discount": (0.99,) * 3,
    "agent.batch_size": (32,) * 3,
    "agent.update_every_steps": (4,) * 3,
    "agent.loss": ("huber", "mse", "mse"),
    "agent.target_sync_every_steps": (10_000, 8_000, 1_000),
    "optimizer.name": ("rmsprop", "adam", "adam"),
    "optimizer.lr": (2.5e-4, 6.25e-5, 1e-4),
    "optimizer.eps": (0.01 / 32**2, 1.5e-4, 1e-8),
    "replay.capacity": (1e6,) * 3,
    "replay.warmup_steps": (50_000, 20_000, 80_000),
    "exploration.final_epsilon": (0.1, 0.01, 0.01),
    "exploration.decay_steps": (1e6, 250_000, 1e6),
    "exploration.decay_after_warmup": (True, True, False),
    "eval.epsilon": (0.05, 0.001, 0.01),
}


@pytest.mark.parametrize(("column", "recipe"), list(enumerate(["nature", "dopamine", "cleanrl"])))
def test_recipes_hold_the_published_values(column, recipe):
    values = flatten(to_plain(settings("game=Pong", f"recipe={recipe}")))
    assert {key: values[key] for key in PUBLISHED} == {k: v[column] for k, v in PUBLISHED.items()}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "published",
    [
        "recipe=double agent.double=true agent.target_sync_every_steps=30000 eval.epsilon=0.01",
        f"recipe=prioritized agent.double=true optimizer.lr=6.25e-5 optimizer.eps={0.01 / 2**14}",
        f"recipe=c51 network.head=c51 optimizer.name=adam optimizer.eps={0.01 / 32}",
        "recipe=qrdqn network.quantiles=201 optimizer.lr=5e-5 optimizer.max_gradient_norm=10",
        "recipe=iqn network.head=iqn optimizer.max_gradient_norm=null replay.warmup_steps=20000",
        "recipe=munchausen env.sticky=0.25 agent.munchausen=true agent.loss=huber",
        "recipe=rainbow network.head=c51 agent.n_step=3 replay.alpha=0.5 network.noisy=true",
        "recipe=der steps=1e5 agent.n_step=20 agent.update_every_steps=1 agent.double=true",
        "recipe=btr agent.discount=0.997 agent.batch_size=256 network.dueling=true",
    ],
)
def test_the_successors_inherit_and_hold_their_published_values(published):
    recipe, *values = published.split()
    assert settings("game=Pong", recipe) == settings("game=Pong", recipe, *values)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("agent.munchausen=true agent.double=true", "none to choose"),
        ("recipe=c51 agent.munchausen=true", "fixed atoms"),
        ("recipe=c51 agent.loss=mse", "would do nothing with network.head=c51"),
        ("recipe=rainbow network.noisy=false", "nothing would explore"),
        ("network.custom._target_=a.B network.dueling=true", "network.custom replaces it"),
        ("network.custom._target_=a.B network.hidden_units=8", "network.custom replaces it"),
        ("agent.custom_loss._target_=a.b agent.loss=mse", "agent.custom_loss replaces it"),
        ("preprocess.size=64 preprocess.stride=2", "two ways to resize"),
        ("run_dir='~nobody-at-all/x'", "should begin with ~/"),
        ("env.noop_max=1e10", "env.noop_max=.*10000"),
        ("replay.alpha=0.7", "add replay.prioritized=true"),
        ("network.spectral_norm=true", "network.trunk=impala"),
        ("recipe=der preprocess.flatten=true", "convolves frames"),
        ("recipe=c51 network.value_range=[5,5]", "lower end"),
        ("recipe=iqn network.custom._target_=a.B", "network.custom_part=trunk"),
        ("agent.target_tau=0.1 agent.target_sync_every_steps=5", "agent.target_tau replaces it"),
        ("+network.custom.width=3", "_target_=module.Name"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(options, reason):
    with pytest.raises(UserError, match=reason):
        compose_settings(["game=Pong", *options.split()])


def test_resolved_settings_hold_no_auto_and_read_back():
    config = settings(
        "game=Pong", "recipe=cleanrl", "steps=2e5", "run_dir=here", "exploration.decay_steps=10%"
    )
    assert "auto" not in flatten(to_plain(config)).values()
    assert config.exploration.decay_steps == 20_000
    assert parse(TrainConfig, to_plain(config)) == config


@pytest.mark.parametrize("typed", ["1e7", "10_000_000", "10000000", "1.0e+7"])
def test_ways_to_write_a_count(typed):
    steps = compose_settings(["game=Pong", f"steps={typed}"]).steps
    assert (steps, type(steps)) == (10_000_000, int)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("env.num_envs=0", "greater than or equal to 1, or should be 'auto'"),
        ("env.sticky=25", "less than or equal to 1"),
        ("env.sticky=True", "a number"),
        ("optimizer.lr=-1", "greater than 0"),
        ("optimizer.lr=nan", "finite"),
        ("steps=2.5", "integer"),
        ("agent.loss=l1", "'huber', 'mse' or 'half_mse'"),
        ("device=gpu", "cuda"),
        ("exploration.decay_steps=soon", "10%"),
        ("preprocess.size=[0, 20]", "greater than or equal to 1"),
        ("preprocess.frame_skip=[4,2]", "[2,4]"),
        ("+agent.gamma=0.9", "no such setting"),
        ("optimizer.square_decay=0.999", "to be equal"),
        ("replay.warmup_steps=2000000", "replay.capacity=1000000"),
    ],
)
def test_a_bad_value_is_named_with_what_is_allowed(override, advice):
    with pytest.raises(UserError) as caught:
        compose_settings(["game=Pong", override])
    assert override.removeprefix("+") in str(caught.value)
    assert advice in str(caught.value)


def name(*overrides):
    return run_name(compose_settings(["game=Pong", *overrides]), compose_settings(["game=Pong"]))


def test_a_name_leaves_out_what_cannot_change_the_result():
    independent = ["steps=5", "device=cpu", "eval.episodes=1", "log.every_steps=1", "env.sticky=0"]
    assert name(*independent) == "pong-nature-seed0"


def test_a_name_does_not_depend_on_order_or_spelling():
    assert (
        name("optimizer.lr=1e-4", "seed=3", "agent.double=true")
        == name("game=ALE/Pong-v5", "agent.double=True", "optimizer.lr=0.0001", "seed=3")
        == "pong-nature-seed3-agent.double_true-optimizer.lr_0.0001"
    )


@pytest.mark.slow
def test_long_names_are_shortened_but_stay_apart():
    many = ["agent.n_step=2", "agent.target_sync_every_steps=7", "env.max_episode_frames=9"]
    many += ["exploration.decay_steps=5%", "network.channels=[8,8,8]"]
    names = {name(*many, f"replay.warmup_steps={steps}") for steps in (1, 2)}
    assert [len(each) for each in names] == [120, 120]


@pytest.mark.parametrize(
    ("options", "key", "notes"),
    [
        ("replay.alpha=0.6", "replay.alpha", 0),  # the recipe's own value is no error
        ("eval.episodes=0 eval.every_steps=5", "eval.every_steps", 1),
        ("recipe=btr replay.beta_steps=5", "replay.beta_steps", 0),  # its beta is constant
    ],
)
def test_an_override_that_is_ignored_may_be_accepted(options, key, notes):
    request = compose_request(["game=Pong", *options.split()])
    assert key in request.overrides
    assert key in ignored_keys(dotted(request.config))
    assert len(request.notes) == notes


def test_a_removed_callback_is_an_override():
    recipe = compose_settings(["game=Pong", "recipe=drq", "run_dir=a"])
    config = replace(recipe, callbacks={})
    assert "callbacks.augment._target_" in overrides_of(config, recipe)
    assert run_name(config, recipe) == "pong-drq-seed0-no_augment"


@pytest.mark.parametrize(
    "overrides",
    [
        (*TINY, "recipe=rainbow", "steps=1e3", "network.value_range=[-1,1]", "preprocess=sb3"),
        ("game=CartPole-v1", "seed=3", "run_dir=runs/${seed}", "exploration.decay_steps=5%"),
    ],
)
def test_the_tests_own_way_to_compose_equals_the_commands(overrides):
    assert composed(*overrides) == compose_settings(list(overrides))
