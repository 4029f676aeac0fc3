"""Every field of the JSON format, and every loss, of CatBoost 0.20 to 1.2. Any other is refused.

`model_info` is left out: it is free for the user's notes, and no raw score depends on it.
"""

from quickwood.importers.document import field_names

MODEL = field_names("ctr_data features_info model_info oblivious_trees scale_and_bias trees")
FEATURES = field_names(
    """cat_features_hash categorical_features ctrs embedding_features estimated_features float_features
    text_features"""
)
FEATURE = field_names("feature_id feature_index feature_name flat_feature_index")
NUMBER = FEATURE | field_names("borders has_nans nan_value_treatment")
CATEGORY = FEATURE | field_names("string_values values")
STATISTIC = field_names(
    "borders ctr_type elements identifier prior_denomerator prior_numerator scale shift target_border_idx"
)
ELEMENT = field_names("border cat_feature_index combination_element float_feature_index value")
COUNTS = field_names("counter_denominator hash_map hash_stride")
SYMMETRIC_TREE = field_names("leaf_values leaf_weights splits")
NODE = field_names("left right split value weight")
SPLIT = field_names(
    "border cat_feature_index ctr_target_border_idx float_feature_index split_index split_type value"
)
SPLIT_TYPES = field_names("FloatFeature OneHotFeature OnlineCtr")
CLASSES = field_names("class_label_type class_names class_to_label classes_count")

# The losses whose prediction is the raw score.
PLAIN_LOSSES = field_names(
    """Combination Cox Expectile GroupQuantile Huber LambdaMart LogCosh LogLinQuantile Lq MAE MAPE
    MultiQuantile MultiRMSE MultiRMSEWithMissingValues PairLogit PairLogitPairwise Quantile QueryCrossEntropy
    QueryRMSE QuerySoftMax RMSE RMSPE StochasticFilter StochasticRank SurvivalAft YetiRank YetiRankPairwise"""
)
OWN_LOSSES = field_names(
    """PythonUserDefinedMultiRegression PythonUserDefinedMultiTarget PythonUserDefinedPerObject
    UserPerObjMetric UserQuerywiseMetric"""
)
