"""The budgets of DGST, DIRR and BARTM at each preset."""


def _steps(
    dgst: tuple[int, ...], classifier: int, dirr: tuple[int, ...], bartm: tuple[int, ...]
) -> dict[str, object]:
    """Each system's phases, in their order."""
    names = (
        *("dgst_joint", "dgst_warm", "dgst_noisy", "dgst_clean", "classifier"),
        *("dirr_warm", "dirr_language", "dirr_cycle", "dirr_reward"),
        *("bartm_pair", "bartm_back", "bartm_final"),
    )
    counts = (*dgst, classifier, *dirr, *bartm)
    return {f"rival.{name}_steps": count for name, count in zip(names, counts, strict=True)}


# Each preset's differences. "generated" is preset laptop on a planted corpus.
RIVALS_AT: dict[str, dict[str, object]] = {
    "smoke": {
        **_steps((12, 4, 3, 2), 10, (4, 2, 2, 2), (4, 2, 2)),
        "rival.dgst_state": 48,
        **dict.fromkeys(("rival.dirr_model", "rival.bartm_model"), "random"),
    },
    "generated": {
        **_steps((200, 25, 15, 10), 200, (150, 20, 20, 20), (150, 20, 20)),
        "rival.dgst_state": 128,
    },
    "full": {
        **_steps((10000, 4000, 4000, 1000), 3000, (4000, 1000, 600, 300), (4000, 400, 600)),
        "rival.dgst_state": 384,
        "rival.words": 4000,
        **dict.fromkeys(("rival.dirr_warm_rate", "rival.bartm_warm_rate"), 5e-4),
        **dict.fromkeys(("rival.dirr_rate", "rival.bartm_rate"), 5e-5),
    },
    "paper": {  # the authors' code stops by epochs or by dev, so most of these counts are ours
        **_steps((0, 0, 100000, 50000), 10000, (1000, 10000, 10000, 5000), (10000, 3000, 10000)),
        "rival.dgst_state": 512,
        "rival.dgst_noise": 0.3,
        "rival.dgst_rate": 1e-3,
        "rival.dirr_noise": 0,
        "rival.words": 0,
        "rival.tokens": 2,
        "rival.filters": 256,
        "rival.centred_rewards": False,
        "rival.bartm_shared": False,
        # Ten times the authors' rate, which is for tuning every weight.
        **dict.fromkeys(("rival.dirr_warm_rate", "rival.dirr_rate"), 1e-4),
        **dict.fromkeys(("rival.bartm_warm_rate", "rival.bartm_rate"), 1e-4),
    },
}
