"""One trained model for a user's own data: fitting, saving, and the scikit-learn estimators."""
