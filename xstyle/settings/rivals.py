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
    words: int = 1000  # a rarer word is written only where the input has it; 0 for no limit
    tokens: float = 6.0  # in a batch, for each of train.batch
    classifier_steps: int = 600
    filters: Count = 16  # of each width, in the style classifier
    pair_confidence: Share = 0.85  # that the classifier must have in a synthetic pair
    centred_rewards: bool = True  # subtract the batch's mean

    dirr_model: str = "openai-community/gpt2"  # a name on the Hugging Face hub, or a folder
    dirr_noise: Share = 0.9  # of the batches that are rebuilt from rough rewrites
    dirr_warm_rate: float = 1e-3
    dirr_rate: float = 1.5e-4
    dirr_warm_steps: int = 500
    dirr_language_steps: int = 80  # of the GPT-2 that judges fluency
    dirr_cycle_steps: int = 200  # stage 1
    dirr_reward_steps: int = 20  # stage 2

    bartm_model: str = "facebook/bart-base"
    bartm_shared: bool = True  # one BART that is told the target style; else one for each
    bartm_warm_rate: float = 1e-3
    bartm_rate: float = 5e-5
    bartm_pair_steps: int = 700  # stage 1
    bartm_back_steps: int = 60  # stage 2
    bartm_final_steps: int = 80  # stage 3
    bartm_confidence: Share = 0.95  # stage 3 keeps the pairs that pass these two
    bartm_similarity: Share = 0.8
