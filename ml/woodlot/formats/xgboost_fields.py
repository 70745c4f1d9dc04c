"""Every field that the tested releases of XGBoost write. Any other might change predictions."""

from typing import Any

from woodlot.formats.foreign import require_known

Json = dict[str, Any]
Version = tuple[int, ...]

NEWEST_TESTED = "XGBoost 3.5"
# By the name of an object or of a list of objects, its fields. `attributes` is left out: users add their own.
FIELDS = {
    "": "learner version",
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "gradient_booster": "gbtree model name weight_drop",
    "gbtree": "model name",
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type utf8_bytes values",
    "trees": "base_weights categories categories_nodes categories_segments categories_sizes default_left id "
    "leaf_child_counts left_children loss_changes parents right_children split_conditions split_indices "
    "split_type sum_hessian tree_param",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
    "objective": "lambda_rank_param lambdarank_param name poisson_regression_param pseduo_huber_param "
    "pseudo_huber_param quantile_loss_param reg_loss_param softmax_multiclass_param ti+ tj- "
    "tweedie_regression_param",
    "lambda_rank_param": "fix_list_weight num_pairsample",
    "lambdarank_param": "lambdarank_bias_norm lambdarank_normalization lambdarank_num_pair_per_sample "
    "lambdarank_pair_method lambdarank_score_normalization lambdarank_unbiased ndcg_exp_gain",
    "poisson_regression_param": "max_delta_step",
    "pseduo_huber_param": "huber_slope",  # as 1.6 spells it
    "pseudo_huber_param": "huber_slope",
    "quantile_loss_param": "quantile_alpha",
    "reg_loss_param": "scale_pos_weight",
    "softmax_multiclass_param": "num_class",
    "tweedie_regression_param": "tweedie_variance_power",
}


def check_fields(value: Any, path: str = "") -> None:
    if known := FIELDS.get(path.rstrip(".").rpartition(".")[2]):
        for own in value if isinstance(value, list) else [value]:
            require_known(own, known.split(), NEWEST_TESTED, "field", path)
            for name in own.keys() & FIELDS.keys():
                check_fields(own[name], f"{path}{name}.")
