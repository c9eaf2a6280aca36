"""What an Estimator exports: its serving inputs, its outputs and the SavedModel itself."""
