"""Every field that releases 1.0 to 3.5 write. Any other could change predictions, and so is refused.

`attributes` is left out: it is free for the user's notes, and XGBoost's predictor never reads it.
"""

from quickwood.importers.document import Section, field_names

DOCUMENT = field_names("learner version")
LEARNER = field_names("attributes feature_names feature_types gradient_booster learner_model_param objective")
LEARNER_PARAMETERS = field_names("base_score boost_from_average num_class num_feature num_target")
BOOSTER = field_names("gbtree model name weight_drop")
ENSEMBLE = field_names("cats gbtree_model_param iteration_indptr tree_info trees weight_drop")
ENSEMBLE_PARAMETERS = field_names("num_parallel_tree num_trees size_leaf_vector")
TREE = field_names(
    """base_weights categories categories_nodes categories_segments categories_sizes default_left id
    leaf_child_counts leaf_weights left_children loss_changes parents right_children split_conditions
    split_indices split_type sum_hessian tree_param"""
)
TREE_PARAMETERS = field_names("num_deleted num_feature num_nodes size_leaf_vector")
CATEGORY_LISTS = field_names("enc feature_segments sorted_idx")
CATEGORY_LIST = field_names("offsets type utf8_bytes values")

# These shape the loss in training, and no prediction.
OBJECTIVE_SETTINGS = {
    "aft_loss_param": field_names("aft_loss_distribution aft_loss_distribution_scale"),
    "expectile_loss_param": field_names("expectile_alpha"),
    "lambda_rank_param": field_names("fix_list_weight num_pairsample"),
    "lambdarank_param": field_names(
        """lambdarank_bias_norm lambdarank_normalization lambdarank_num_pair_per_sample lambdarank_pair_method
        lambdarank_score_normalization lambdarank_unbiased ndcg_exp_gain"""
    ),
    "poisson_regression_param": field_names("max_delta_step"),
    "pseduo_huber_param": field_names("huber_slope"),  # As 1.6 spells it.
    "pseudo_huber_param": field_names("huber_slope"),
    "quantile_loss_param": field_names("quantile_alpha"),
    "reg_loss_param": field_names("scale_pos_weight"),
    "softmax_multiclass_param": field_names("num_class"),
    "tweedie_regression_param": field_names("tweedie_variance_power"),
}
OBJECTIVE = field_names("name ti+ tj-").union(OBJECTIVE_SETTINGS)


def name_of_objective(objective: Section) -> str:
    objective.only(OBJECTIVE)
    for key, known in OBJECTIVE_SETTINGS.items():
        if key in objective:
            objective.section(key).only(known)
    return objective.text("name")
