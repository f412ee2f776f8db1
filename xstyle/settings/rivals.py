"""The settings of MSSRNet's rivals that have networks of their own."""

from dataclasses import dataclass

from xstyle.settings.ranges import Count, Share


@dataclass(frozen=True, kw_only=True)
class RivalSettings:
    """The `rival.` settings: DGST, DIRR and BARTM."""

    dgst_state: Count = 192
    dgst_noise: Share = 0.1  # p: the share of words overwritten
    dgst_warm_rate: float = 3e-3
    dgst_rate: float = 4e-4
    dgst_joint_steps: int = 1400  # of the warm start, with one generator for all styles
    dgst_warm_steps: int = 400  # then with one for each
    dgst_noisy_steps: int = 150
    dgst_clean_steps: int = 60  # at p = 0

    # DIRR and BARTM alike.
    kept: Share = 0.14  # of the weights in a pretrained model's layers; 1 prunes nothing
    words: int = 1000  # a rarer word is written only where the input has it; 0 for no limit
    tokens: float = 6.0  # in a batch, for each of train.batch
    classifier_steps: int = 600
    filters: Count = 16  # of each width, in the style classifier
    pair_confidence: Share = 0.85  # that the classifier must have in a synthetic pair
    centred_rewards: bool = True  # subtract the batch's mean

    dirr_model: str = "distilbert/distilgpt2"  # a name on the Hugging Face hub, or a folder
    dirr_warm_rate: float = 5e-4
    dirr_rate: float = 7e-5
    dirr_warm_steps: int = 750
    dirr_language_steps: int = 80  # of the GPT-2 that judges fluency
    dirr_cycle_steps: int = 80  # stage 1
    dirr_reward_steps: int = 60  # stage 2

    bartm_model: str = "facebook/bart-base"
    bartm_shared: bool = True  # one BART that is told the target style; else one for each
    bartm_warm_rate: float = 3e-4
    bartm_rate: float = 5e-5
    bartm_pair_steps: int = 400  # stage 1
    bartm_back_steps: int = 30  # stage 2
    bartm_final_steps: int = 48  # stage 3
    bartm_confidence: Share = 0.95  # stage 3 keeps the pairs that pass these two
    bartm_similarity: Share = 0.8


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
    "smoke": {**_steps((12, 4, 3, 2), 10, (4, 2, 2, 2), (4, 2, 2)), "rival.dgst_state": 48},
    "generated": {
        **_steps((200, 25, 15, 10), 200, (150, 20, 20, 20), (150, 20, 20)),
        "rival.dgst_state": 128,
    },
    "full": {
        **_steps((10000, 4000, 4000, 1000), 3000, (4000, 1000, 600, 300), (4000, 400, 600)),
        "rival.dgst_state": 384,
        "rival.kept": 0.4,
        "rival.words": 4000,
        "rival.dirr_warm_rate": 2e-4,
        "rival.dirr_rate": 3e-5,
        "rival.bartm_warm_rate": 1e-4,
        "rival.bartm_rate": 2e-5,
    },
    "paper": {  # the authors' code stops by epochs or by dev, so most of these counts are ours
        **_steps((0, 0, 100000, 50000), 10000, (1000, 10000, 10000, 5000), (10000, 3000, 10000)),
        "rival.dgst_state": 512,
        "rival.dgst_noise": 0.3,
        "rival.dgst_rate": 1e-3,
        "rival.kept": 1,
        "rival.words": 0,
        "rival.tokens": 2,
        "rival.filters": 256,
        "rival.centred_rewards": False,
        "rival.bartm_shared": False,
        **dict.fromkeys(("rival.dirr_warm_rate", "rival.dirr_rate"), 1e-5),
        **dict.fromkeys(("rival.bartm_warm_rate", "rival.bartm_rate"), 1e-5),
    },
}
