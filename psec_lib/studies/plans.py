"""The named experiments behind `results/`: who is compared with whom, on what, how often.

Settings are chosen on the "tuning" policies alone. Each study draws its own batches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..experiments.actor_critic import CRITICS
from ..experiments.trials import Rows
from . import model_plans
from .paper_plans import (
    ablation_plan,
    main_plan,
    other_policy_plan,
    paper_plan,
    paper_tuning_plan,
    truth_plan,
    tuning_plan,
)
from .records import recorded
from .tabular_trials import interval_plan, interval_trial, shrinkage_plan, shrinkage_trial
from .task_trials import default_trial, task_trial, task_truth_trial
from .training_trials import training_trial
from .value_trials import DOMAINS, Task, evaluate_trial, truth_trial, value_trial

QUICK_TRIALS, QUICK_EPISODES = 2, 20


@dataclass(frozen=True)
class Study:
    """`plan()` lists settings, each with a number of `trials`; `trial` runs one of them once."""

    about: str
    trial: Callable[[Task], Rows]
    plan: Callable[[], list[Task]]


def settings(name: str, scale: str, trials: int | None = None) -> list[Task]:
    """A study's settings at "full" scale, or cut down to a "quick" check."""
    plan = STUDIES[name].plan()
    if scale == "quick":
        smallest = min(setting.get("episodes", 0) for setting in plan)
        plan = [
            setting | {"trials": min(setting["trials"], QUICK_TRIALS)} | setting.get("quick", {})
            for setting in plan
            if setting.get("episodes", 0) <= max(QUICK_EPISODES, smallest)
        ]
    return [setting | {"study": name, "trials": trials or setting["trials"]} for setting in plan]


def tasks(plan: list[Task]) -> list[Task]:
    return [
        {key: value for key, value in setting.items() if key != "trials"} | {"trial": trial}
        for setting in plan
        for trial in range(setting["trials"])
    ]


def _training(domain: str, critic: str, rate: float, tuning: bool) -> Task:
    names = {"domain": domain, "method": critic, "rate": rate, "tuning": tuning}
    updates = 30 if domain == "gridworld" else 10
    return names | {"updates": updates, "trials": 20 if tuning else 100, "quick": {"updates": 3}}


def _actor_critic_tuning() -> list[Task]:
    return [
        _training(domain, critic, rate, tuning=True)
        for domain in ("gridworld", "cartpole")
        for critic in CRITICS
        for rate in (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
    ]


def _actor_critic() -> list[Task]:
    means = recorded("actor-critic-tuning").groupby(["domain", "method", "rate"])["score"].mean()
    best = means.groupby(["domain", "method"]).idxmax()
    return [_training(domain, critic, float(rate), tuning=False) for domain, critic, rate in best]


def _defaults() -> list[Task]:
    methods = [
        f"{fit}, {model}" for model in ("Linear", "MLP") for fit in ("Monte Carlo", "TD", "PSEC")
    ]
    return [
        {"task": name, "episodes": 50, "trials": 10, "methods": methods, "quick": {"episodes": 5}}
        for name in ("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "Hopper-v5", "cycle")
    ]


STUDIES = {"ground-truth": Study("true values of the test states", truth_trial, truth_plan)}
for _domain in DOMAINS:
    _second = partial(
        other_policy_plan, _domain, "second", {10: 100, 50: 100}, "TD", "PSEC, additive"
    )
    for _suffix, _about, _plan in [
        ("-tuning", "choose the baselines' training settings", partial(tuning_plan, _domain)),
        ("-paper-tuning", "the paper's grid of policy fits", partial(paper_tuning_plan, _domain)),
        ("-paper", "the paper's networks and optimiser", partial(paper_plan, _domain)),
        ("", "error against batch size", partial(main_plan, _domain)),
        ("-confirmation", "a second policy", _second),
        ("-ablation", "one change at a time", partial(ablation_plan, _domain)),
    ]:
        STUDIES[_domain + _suffix] = Study(_about, value_trial, _plan)
STUDIES["cartpole-discontinuous"] = Study(
    "the paper's discontinuous policy",
    value_trial,
    partial(
        other_policy_plan, "cartpole", "discontinuous", {10: 100, 100: 100},
        "TD", "PSEC, network", "PSEC, additive",
    ),
)  # fmt: skip
STUDIES["actor-critic-tuning"] = Study("learning rates", training_trial, _actor_critic_tuning)
STUDIES["actor-critic"] = Study("training with each critic", training_trial, _actor_critic)
STUDIES |= {
    "later-truth": Study("true values for three more policies", truth_trial, model_plans.truth),
    "rivals-tuning": Study("settings for fitted Q and ratios", value_trial, model_plans.tuning),
    "rivals": Study("the model-free methods at their best", value_trial, model_plans.rivals),
    "no-settings": Study("MLP(), on the same batches", value_trial, model_plans.no_settings),
    "evaluate": Study("evaluate, on the same batches", evaluate_trial, model_plans.evaluate),
    "tasks-truth": Study(
        "true values on five more tasks", task_truth_trial, model_plans.task_truth
    ),
    "tasks-rivals": Study("TD and Monte Carlo on those", task_trial, model_plans.task_rivals),
    "tasks-evaluate": Study("evaluate, on the same batches", task_trial, model_plans.task_evaluate),
}
STUDIES["shrinkage"] = Study("TD, PSEC and shrunk PSEC in tables", shrinkage_trial, shrinkage_plan)
STUDIES["intervals"] = Study("the intervals of policy_value", interval_trial, interval_plan)
STUDIES["defaults"] = Study(
    "Linear and MLP with no settings, on five tasks", default_trial, _defaults
)
