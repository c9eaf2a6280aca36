"""Ready-made estimators, and the heads that turn their logits into losses and predictions."""
