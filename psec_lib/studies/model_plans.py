"""The studies of `evaluate`, and of its model-free rivals at their best.

They use the first batches of the main studies, so that every comparison is paired.
"""

from .paper_plans import PAPER, best, main_methods, setting, value_grid
from .value_trials import DOMAINS, Task

TRIALS = {10: 40, 20: 20, 50: 40, 100: 20, 500: 10, 1000: 10}
TUNING_TRIALS = {10: 12, 50: 10, 200: 2}
# Hopper and the observation noise played no part in the design of `evaluate`.
TASK_ROLLOUTS = {
    "Acrobot-v1": 300, "Pendulum-v1": 100, "Hopper-v5": 400,
    "CartPole, kicks": 4000, "CartPole, observation noise": 4000,
}  # fmt: skip
WITH_A_MODEL = ["evaluate", "Learned model"]


def truth() -> list[Task]:
    return [
        {"domain": domain, "policy": name, "trials": 1, "quick": {"states": 20, "rollouts": 20}}
        | {"states": 200, "rollouts": 4000}
        for domain, name in [("cartpole", "fresh"), ("cartpole", "sharper"), ("pendulum", "fresh")]
    ]


def candidates(domain: str, episodes: int) -> dict[str, Task]:
    """For each method to be tuned, its settings by name. The ratios use TD's value network."""
    base = main_methods(domain, episodes)["PSEC, network"]

    def network(**changes: float | None) -> Task:
        return base | {"network": base["network"] | changes}

    networks = {"early stop": base, "early stop, sd 0.5": network(spread=0.5)}
    for rate in 0.1 * 2.0**-7, 0.0125:
        fixed = {"rate": rate, "patience": None, "penalty": 0.0}
        networks |= {
            f"{n} epochs at {rate:.2g}": network(**fixed, epochs=n) for n in (30, 100, 300)
        }
        networks[f"100 epochs at {rate:.2g}, sd 0.5"] = network(**fixed, epochs=100, spread=0.5)
    tilt = {"estimator": "ratio", "value": base["value"]}
    return {
        "PSEC, tuned network": networks,
        "PSEC, tilt": {
            f"tilt {r:g}": tilt | {"tilt": {"ridge": r}} for r in (0.1, 1.0, 10.0, 100.0)
        },
        "Fitted Q": value_grid(domain, "fitted_q"),
    }


def tuning() -> list[Task]:
    return [
        setting(domain, "tuning", m, trials, grid) | {"batches": f"{domain}-tuning"}
        for domain in DOMAINS
        for m, trials in TUNING_TRIALS.items()
        for grid in [{k: v for part in candidates(domain, m).values() for k, v in part.items()}]
    ]


def _cases() -> list[tuple[str, str, int]]:
    first = [(domain, "first", m) for domain in DOMAINS for m in PAPER[domain]["sizes"]]
    return first + [(domain, "fresh", m) for domain in DOMAINS for m in (10, 50)]


def _tuned(domain: str, episodes: int) -> Task:
    grids = candidates(domain, episodes).items()
    return {name: best("rivals-tuning", grid, episodes, domain) for name, grid in grids}


def no_settings() -> list[Task]:
    """The main studies' first batches again, with `MLP()` as a user would call it."""
    names = {"Monte Carlo": "monte_carlo", "TD": "td", "PSEC, additive": "additive"}
    methods = {name: {"estimator": estimator} for name, estimator in names.items()}
    return [
        setting(domain, "first", m, trials, methods) | {"batches": domain}
        for m, trials in {10: 30, 50: 30, 100: 20, 1000: 5}.items()
        for domain in DOMAINS
    ]


def rivals() -> list[Task]:
    plan = []
    for domain in DOMAINS:
        plan += [
            setting(domain, "first", m, TRIALS[m] // (2 if m > 100 else 1), _tuned(domain, m))
            for m in PAPER[domain]["sizes"]
        ]
        plain = {name: main_methods(domain, 50)[name] for name in ("TD", "PSEC, additive")}
        plan += [
            setting(domain, "fresh", 10, TRIALS[10], {"TD": main_methods(domain, 10)["TD"]}),
            setting(domain, "fresh", 50, TRIALS[50], plain | _tuned(domain, 50)),
        ]
    ratios = {name: method for name, method in _tuned("cartpole", 50).items() if "PSEC" in name}
    plan.append(
        setting("cartpole", "sharper", 50, 20, {"TD": main_methods("cartpole", 50)["TD"]} | ratios)
    )
    return [each | {"batches": each["domain"]} for each in plan]


def evaluate() -> list[Task]:
    return [
        {"domain": domain, "policy": policy, "episodes": m, "trials": TRIALS[m]}
        | {"methods": WITH_A_MODEL, "batches": domain}
        for domain, policy, m in _cases()
    ]


def task_truth() -> list[Task]:
    return [
        {"task": name, "trials": 100, "rollouts": count, "quick": {"rollouts": 4}}
        for name, count in TASK_ROLLOUTS.items()
    ]


def _on_tasks(methods: list[str]) -> list[Task]:
    return [
        {"task": name, "episodes": 50, "trials": 30, "methods": methods, "quick": {"episodes": 5}}
        for name in TASK_ROLLOUTS
    ]


def task_rivals() -> list[Task]:
    linear = ["Monte Carlo, Linear", "TD, Linear"]
    plan = _on_tasks([*linear, "Monte Carlo, MLP", "TD, MLP"])
    # Networks are slow on Pendulum-v1's 10,000 steps, so there they get the first ten trials.
    slow = next(setting for setting in plan if setting["task"] == "Pendulum-v1")
    slow["trials"] = 10
    return [*plan, slow | {"trials": 20, "first": 10, "methods": linear}]


def task_evaluate() -> list[Task]:
    return _on_tasks(WITH_A_MODEL)
